/* Runs a job's rows through a model on a QEMU MPS2 machine, and sends the answers to the UART.
 * tinysec/bench/harness.py writes the job and reads the answers. */
#include <stdint.h>

#include "adapter.h"

/* What to send back: nothing, in a run that is only traced; every answer; or a digest of them. */
enum { SILENT, IN_FULL, DIGESTED };

typedef struct {
    uint32_t rows;
    uint32_t fixed_input;
    uint32_t reply;
    uint8_t *upset;     /* a byte whose upset_bits are flipped first, as by radiation */
    uint32_t upset_bits;
    uint32_t data[];
} job_t;

#define JOB ((const job_t *)JOB_ADDRESS)
#define CPACR (*(volatile uint32_t *)0xE000ED88u)
#define UART ((volatile uint32_t *)UART_ADDRESS)
enum { UART_DATA = 0, UART_STATE = 1, UART_CONTROL = 2, UART_DIVIDER = 4 };

#define PAINT 0x5AC3A55Cu
#define PAINTED_WORDS (64u * 1024u)
#define GAP_WORDS 512u
#define MIXER 0x9E3779B97F4A7C15u

extern uint32_t __stack_top[];

static uintptr_t model_stack_top;
static uint64_t digest, position;

static inline __attribute__((always_inline)) uintptr_t stack_pointer(void)
{
    uintptr_t sp;
    __asm__ volatile("mov %0, sp" : "=r"(sp));
    return sp;
}

/* Each byte costs the emulator a system call, so numbers are short: the sign in bit 0, then seven
 * bits a byte, lowest first, with bit 7 set on all but the last. */
static void send(int64_t number)
{
    uint64_t rest = number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1;
    do {
        while (UART[UART_STATE] & 1u) {
        }
        UART[UART_DATA] = (uint32_t)(rest & 0x7Fu) | (rest > 0x7Fu ? 0x80u : 0u);
        rest >>= 7;
    } while (rest);
}

static void report(int64_t number)
{
    if (JOB->reply == IN_FULL) {
        send(number);
        return;
    }
    position += MIXER;
    uint64_t word = (uint64_t)number + position;
    for (int round = 0; round < 2; round++) {
        word = (word ^ word >> 32) * MIXER;
    }
    digest += word ^ word >> 32;
}

/* Below a gap, so that no other call of the harness reaches the model's part of the stack. */
static __attribute__((noinline)) int32_t infer(void)
{
    volatile int32_t gap[GAP_WORDS];
    model_stack_top = stack_pointer();
    gap[0] = JOB->fixed_input ? tinysec_infer_fixed(tinysec_rows) : tinysec_infer(tinysec_rows);
    return gap[0];
}

static void run_rows(void)
{
    const uint32_t words = tinysec_model.row_bytes / sizeof(uint32_t);
    const uint32_t *next = JOB->data;
    tinysec_reset();
    for (uint32_t row = 0; row < JOB->rows; row++) {
        for (uint32_t i = 0; i < words; i++) {
            ((volatile uint32_t *)tinysec_rows)[i] = *next++;
        }
        const int32_t answer = infer();
        if (JOB->reply != SILENT) {
            report(answer);
            tinysec_scores(tinysec_rows, tinysec_answers);
            for (uint32_t i = 0; i < tinysec_model.n_scores; i++) {
                report(answer < 0 ? 0 : tinysec_answers[i]);
            }
        }
    }
}

static __attribute__((noinline)) void run_job(void)
{
    if (JOB->upset_bits) {
        *JOB->upset ^= (uint8_t)JOB->upset_bits;
    }
    if (JOB->reply == SILENT) {
        run_rows();
        return;
    }
    UART[UART_DIVIDER] = 16;
    UART[UART_CONTROL] = 1;

    volatile uint32_t *deepest = (volatile uint32_t *)stack_pointer() - PAINTED_WORDS;
    for (uint32_t i = 0; i < PAINTED_WORDS; i++) {
        deepest[i] = PAINT;
    }
    run_rows();
    while ((uintptr_t)deepest < model_stack_top && *deepest == PAINT) {
        deepest++;
    }
    send((int64_t)digest);
    send(JOB->rows ? model_stack_top - (uintptr_t)deepest : 0);
    send(tinysec_self_test());
}

static void leave(uint32_t status)
{
    const uint32_t reason[2] = { 0x20026u /* ADP_Stopped_ApplicationExit */, status };
    register uint32_t operation __asm__("r0") = 0x20u; /* SYS_EXIT_EXTENDED */
    register const uint32_t *argument __asm__("r1") = reason;
    __asm__ volatile("bkpt 0xab" : "+r"(operation) : "r"(argument) : "memory");
}

/* QEMU loads every section in place and starts with zeroed RAM, so there is nothing to copy. */
void reset_handler(void)
{
    CPACR = 0xFu << 20;
    __asm__ volatile("dsb\n\tisb" ::: "memory");
    run_job();
    leave(0);
}

static void fault_handler(void)
{
    leave(1);
}

static const struct {
    uint32_t *stack;
    void (*handlers[6])(void);
} vectors __attribute__((section(".vectors"), used)) = {
    __stack_top,
    { reset_handler, fault_handler, fault_handler, fault_handler, fault_handler, fault_handler },
};
