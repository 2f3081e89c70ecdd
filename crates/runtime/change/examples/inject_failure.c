/* Makes every third call from one place seem to fail. Put it at the instruction after that call.
 *
 *     {"op": "call-at", "address": "0x1155", "call": "inject_failure"}
 */
#include <errno.h>

#include "bolt_web_registers.h"

void inject_failure(struct bolt_web_registers *registers) {
    static unsigned calls;
    if (++calls % 3 == 0) {
        BOLT_WEB_RESULT(registers) = (uint64_t)-1;
        errno = EIO;
    }
}
