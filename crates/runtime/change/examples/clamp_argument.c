/* Mends a function that overruns its buffer, by limiting its second argument. Put it at the function's own address.
 *
 *     {"op": "call-at", "address": "0x1150", "call": "clamp_argument"}
 */
#include "bolt_web_registers.h"

void clamp_argument(struct bolt_web_registers *registers) {
    if (BOLT_WEB_ARGUMENT(registers, 1) > 16) BOLT_WEB_ARGUMENT(registers, 1) = 16;
}
