/* Start-up for QEMU's MPS2 and MPS3 boards, and what instrumented code calls. A fault exits with 1. */
#include <stdint.h>

void run_all(void);
extern char stack_top[];

static void semihost(int operation, const void *argument)
{
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void leave(int status)
{
    const int ending[2] = { 0x20026, status };
    semihost(0x20, ending);
}

static void fault(void)
{
    leave(1);
}

void put(char character)
{
    semihost(3, &character);
}

static void reset(void)
{
    *(volatile uint32_t *)0xE000ED88 = 0xF << 20; /* enable the FPU */
    __asm__ volatile("dsb; isb");
    __asm__ volatile("ldr r9, =got_start"); /* for -msingle-pic-base */
    run_all();
    leave(0);
}

__attribute__((section(".vectors"), used))
static const void *const vectors[16] = { stack_top, reset, [2 ... 15] = fault };

uintptr_t __stack_chk_guard = 0xC0FFEE00;
void __stack_chk_fail(void) __attribute__((alias("fault")));

/* A hook may change every register that a caller saves, so these do. */
__attribute__((naked)) static void hook(void)
{
    __asm__("mov r0, #-1; mov r1, r0; mov r2, r0; mov r3, r0; mov r12, r0; bx lr");
}

#define HOOK(name) void name() __attribute__((alias("hook")));
HOOK(__cyg_profile_func_enter)
HOOK(__cyg_profile_func_exit)
HOOK(__sanitizer_cov_trace_pc)

/* -pg pushes lr before this call, and expects all else to be kept. */
__attribute__((naked)) void __gnu_mcount_nc(void)
{
    __asm__("mov r12, lr; pop {lr}; bx r12");
}
