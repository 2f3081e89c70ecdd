/* Writes the lines of `log-calls`.
 *
 * A call's arguments are put into words before it is made, as it may change or free a string. The line then waits in
 * the thunk's frame for the result, and goes out in one `write`, so lines of different threads do not mix.
 *
 * An exception, `longjmp` or `exit` leaves that frame without a word. So each waiting line also has a copy in a table,
 * under the address of its frame. A copy that is still there when that address is used again, or when the program ends,
 * is of a call that never returned. */
#include "support.h"

/* The pass, which works out the size of a line, allows for this. */
enum { LONGEST_STRING = 200 };
enum { SIGNIFICANT_DIGITS = 15, KEPT_DIGITS = 40 };
enum { WAITING_BITS = 10, WAITING_SLOTS = 1 << WAITING_BITS, WAITING_PROBES = 8, LONGEST_WAITING = 480 };

struct waiting {
    size_t length;
    char text[LONGEST_WAITING + 16];
};

struct line {
    char *end;
    /* Its place in the table, or -1 if it found none. */
    long slot;
    char text[];
};

static struct line *owners[WAITING_SLOTS];
static struct waiting waiting[WAITING_SLOTS];

static char *put(char *out, const char *text) {
    while (*text) *out++ = *text++;
    return out;
}

static char *put_digits(char *out, uint64_t number, unsigned base) {
    if (number >= base) out = put_digits(out, number / base, base);
    *out++ = "0123456789abcdef"[number % base];
    return out;
}

static char *put_signed(char *out, int64_t number) {
    if (number < 0) *out++ = '-';
    return put_digits(out, number < 0 ? -(uint64_t)number : (uint64_t)number, 10);
}

static char *put_hex(char *out, uint64_t number) {
    return put_digits(put(out, "0x"), number, 16);
}

static char *put_escaped(char *out, unsigned char byte) {
    for (const char *pair = "\nn\rr\tt\"\"\\\\"; *pair; pair += 2) {
        if (byte == pair[0]) {
            *out++ = '\\';
            *out++ = pair[1];
            return out;
        }
    }
    if (byte < ' ' || byte > '~') return put_digits(put(out, byte < 16 ? "\\x0" : "\\x"), byte, 16);
    *out++ = (char)byte;
    return out;
}

static char *put_string(char *start, uintptr_t address) {
    if (!bolt_web_is_readable(address)) return put_hex(start, address);
    char *out = put(start, "\"");
    for (; *(const char *)address; address++) {
        out = put_escaped(out, *(const unsigned char *)address);
        bool can_go_on = (address + 1) % SMALLEST_PAGE != 0 || bolt_web_is_readable(address + 1);
        if (!can_go_on || (out - start > LONGEST_STRING && *(const char *)(address + 1))) return put(out, "\"...");
    }
    return put(out, "\"");
}

/* A decimal number that keeps its leading digits. It is `digits`, read with the last one first, times 10^`exponent`. */
struct decimal {
    unsigned char digits[KEPT_DIGITS];
    int count, exponent;
};

static void drop_digit(struct decimal *number) {
    number->count--;
    number->exponent++;
    for (int index = 0; index < number->count; index++) number->digits[index] = number->digits[index + 1];
}

static void multiply_add(struct decimal *number, unsigned factor, uint64_t carry) {
    for (int index = 0; index < number->count || carry; index++, carry /= 10) {
        if (index == number->count) number->digits[number->count++] = 0;
        carry += number->digits[index] * factor;
        number->digits[index] = carry % 10;
    }
    if (number->count == KEPT_DIGITS) drop_digit(number);
}

/* As printf's `%.15g`, but that a half rounds up. */
static char *put_double(char *out, uint64_t bits) {
    uint64_t fraction = bits & ((1ull << 52) - 1);
    int power = bits >> 52 & 0x7ff;
    if (bits >> 63) *out++ = '-';
    if (power == 0x7ff) return put(out, fraction ? "nan" : "inf");
    if (power == 0 && fraction == 0) return put(out, "0");

    struct decimal number;
    number.count = number.exponent = 0;
    multiply_add(&number, 1, power ? fraction | 1ull << 52 : fraction);
    for (power = (power ? power : 1) - 1075; power > 0; power--) multiply_add(&number, 2, 0);
    for (; power < 0; power++, number.exponent--) multiply_add(&number, 5, 0);
    bool rounds_up = false;
    for (; number.count > SIGNIFICANT_DIGITS; drop_digit(&number)) rounds_up = number.digits[0] >= 5;
    multiply_add(&number, 1, rounds_up);
    while (number.digits[0] == 0) drop_digit(&number);

    int highest = number.exponent + number.count - 1;
    int scale = highest < -4 || highest >= SIGNIFICANT_DIGITS ? highest : 0;
    int first = highest - scale, last = number.exponent - scale;
    for (int place = first > 0 ? first : 0; place >= 0 || place >= last; place--) {
        if (place == -1) *out++ = '.';
        *out++ = (char)('0' + (place <= first && place >= last ? number.digits[place - last] : 0));
    }
    if (scale == 0) return out;
    out = put(out, scale < 0 ? "e-" : "e+");
    scale = scale < 0 ? -scale : scale;
    return put_digits(put(out, scale < 10 ? "0" : ""), (uint64_t)scale, 10);
}

static char *put_value(char *out, char type, uint64_t value) {
    switch (type) {
    case 'i': return put_signed(out, (int32_t)value);
    case 'l': return put_signed(out, (int64_t)value);
    case 's': return put_string(out, value);
    case 'd': return put_double(out, value);
    default: return put_hex(out, value);
    }
}

static void write_line(const char *text, char *end) {
    *end++ = '\n';
    while (text < end) {
        long written = bolt_web_system_call(2, (long)text, end - text, 0, SYS_WRITE);
        if (written <= 0 && written != -EINTR) return;
        if (written > 0) text += written;
    }
}

static void write_unfinished(struct waiting *copy) {
    write_line(copy->text, put(copy->text + copy->length, copy->length == LONGEST_WAITING ? "... = ?" : " = ?"));
}

static bool change_owner(size_t slot, struct line *old, struct line *new) {
    return __atomic_compare_exchange_n(&owners[slot], &old, new, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

static long claim_slot(struct line *line) {
    size_t first = (uintptr_t)line * 0x9e3779b97f4a7c15 >> (64 - WAITING_BITS) & ~(size_t)(WAITING_PROBES - 1);
    for (size_t slot = first; slot < first + WAITING_PROBES; slot++) {
        if (__atomic_load_n(&owners[slot], __ATOMIC_ACQUIRE) == line) {
            write_unfinished(&waiting[slot]);
            return (long)slot;
        }
    }
    for (size_t slot = first; slot < first + WAITING_PROBES; slot++) {
        if (change_owner(slot, NULL, line)) return (long)slot;
    }
    return -1;
}

/* `integers` and `floats` are the argument registers, and `stack` the arguments that found none. */
void bolt_web_log_call(const struct constants *constants, struct line *line, const uint64_t *integers,
                       const uint64_t *floats, const uint64_t *stack) {
    const uint64_t *last_integer = integers + INTEGER_ARGUMENTS, *last_float = floats + FLOAT_ARGUMENTS;
    const char *types = constants->signature + 1, *name = types;
    while (*name++) continue;
    char *out = put(put(line->text, name), "(");
    for (const char *type = types; *type; type++) {
        const uint64_t **next = *type == 'd' ? &floats : &integers;
#ifdef __riscv
        if (next == &floats && floats == last_float) next = &integers;
#endif
        if (*next == (next == &floats ? last_float : last_integer)) next = &stack;
        bool is_there = next != &stack || bolt_web_is_readable((uintptr_t)stack);
        out = put(out, type == types ? "" : ", ");
        out = is_there ? put_value(out, *type, *(*next)++) : put(out, "?");
    }
    line->end = put(out, ")");
    if (!constants->signature[0]) {
        write_line(line->text, line->end);
    } else if ((line->slot = claim_slot(line)) >= 0) {
        struct waiting *copy = &waiting[line->slot];
        size_t length = 0;
        for (; line->text + length < line->end && length < LONGEST_WAITING; length++) {
            copy->text[length] = line->text[length];
        }
        copy->length = length;
    }
}

void bolt_web_log_result(const struct constants *constants, struct line *line, uint64_t integer, uint64_t floating) {
    char type = constants->signature[0];
    if (line->slot >= 0) change_owner((size_t)line->slot, line, NULL);
    write_line(line->text, put_value(put(line->end, " = "), type, type == 'd' ? floating : integer));
}

/* Runs when the module is finalized. */
void bolt_web_log_unfinished(void) {
    for (size_t slot = 0; slot < WAITING_SLOTS; slot++) {
        struct line *owner = __atomic_load_n(&owners[slot], __ATOMIC_ACQUIRE);
        if (owner && waiting[slot].length && change_owner(slot, owner, NULL)) write_unfinished(&waiting[slot]);
    }
}
