#include "mlp.h"

MLP_FAST mlp_workspace_t workspace;
extern char _estack[], _end[];
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);

volatile uint32_t result;
static float row[MLP_N_FEATURES];

void start(void)
{
    *(volatile uint32_t *)0xE000ED88 |= 0xF00000; /* the FPU */
    for (void (**constructor)(void) = __init_array_start; constructor != __init_array_end;) {
        (*constructor++)();
    }
    for (volatile char *heap = _end; heap < _end + 8192; heap++) {
        *heap = 0x55;
    }
    result = mlp_self_test(&workspace) == 0 && mlp_predict(&workspace, row) >= 0 ? 0x600D : 0xBAD;
    for (;;) {
        __asm__ volatile("wfi");
    }
}

__attribute__((section(".isr_vector"), used)) static void *const vectors[] = {_estack, start};
