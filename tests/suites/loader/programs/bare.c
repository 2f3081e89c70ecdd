// Needs no header or start-up file of its machine. Its status is the answer.

int answer(void);
void _exit(int);

void _start(void) { _exit(answer()); }
