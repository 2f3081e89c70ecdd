// GMP picks another algorithm, and another path through its unrolled assembly, at almost every operand size.
#include <gmp.h>

int main(void) {
    gmp_randstate_t random;
    mpz_t a, b, c, d;
    gmp_randinit_default(random);
    mpz_inits(a, b, c, d, NULL);
    for (int limbs = 1; limbs < 3000; limbs += 1 + limbs / 16) {
        mpz_urandomb(a, random, 64 * limbs);
        mpz_rrandomb(b, random, 40 * limbs);
        mpz_mul(c, a, b);
        mpz_addmul(c, a, a);
        mpz_submul_ui(c, b, 12345);
        mpz_tdiv_qr(c, d, c, b);
        mpz_mul_2exp(d, d, limbs);
        mpz_xor(c, c, d);
        mpz_sqrt(d, c);
        mpz_gcd(d, d, a);
        mpz_setbit(b, 0);
        if (limbs < 80) mpz_powm(d, c, a, b);
        gmp_printf("%lu %lu %lu %d\n", mpz_fdiv_ui(c, 1000003), mpz_fdiv_ui(d, 1000003), mpz_popcount(c), mpz_jacobi(a, b));
    }
}
