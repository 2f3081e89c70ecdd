# Runs /usr/bin/openssl
seq 30000 >text
key=000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f
# The masks hide CPU features, so that each generation of the assembly runs: all, AVX, SSSE3, and none.
for features in '~0:~0' '~0:0' '~0x1200000200000000:0' '0:0'; do
    export OPENSSL_ia32cap=$features
    for digest in md5 sha1 sha256 sha512 sha3-256 blake2b512 sm3; do openssl dgst -$digest text; done
    for cipher in aes-256-cbc aes-256-ctr camellia-256-cbc chacha20; do
        openssl enc -$cipher -K $key -iv ${key#????????????????????????????????} -in text -out secret
        cksum secret
        openssl enc -d -$cipher -K $key -iv ${key#????????????????????????????????} -in secret | cmp - text
    done
    openssl mac -macopt hexkey:$key -in text Poly1305
    openssl mac -macopt hexkey:$key -macopt hexiv:$key -cipher aes-256-gcm -in text GMAC
    for algorithm in 'RSA -pkeyopt rsa_keygen_bits:2048' 'EC -pkeyopt ec_paramgen_curve:P-256' 'EC -pkeyopt ec_paramgen_curve:P-384' ED25519; do
        openssl genpkey -quiet -algorithm $algorithm -out private
        openssl pkeyutl -sign -inkey private -rawin -in text -out signature
        # The installed program and its libraries are the judge.
        LD_LIBRARY_PATH= /usr/bin/openssl pkeyutl -verify -inkey private -rawin -in text -sigfile signature
    done
done
