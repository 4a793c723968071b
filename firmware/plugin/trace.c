/* A QEMU plugin that records each instruction's address and the addresses that it reads or writes.
 * It runs on the host. The format is in tinysec/run/trace.py.
 *
 * Distributions ship no header for older QEMUs, so the few calls used are declared here.
 * PLUGIN_VERSION is the interface of the host's QEMU. Of these calls, only version 7 changes any. */
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct block;
struct instruction;
enum { NO_REGISTERS = 0, READS_AND_WRITES = 3 };

#if PLUGIN_VERSION >= 7
#define TRANSLATION_PARAMETERS struct block *block, void *unused
#define END_PARAMETERS void *unused
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(TRANSLATION_PARAMETERS), void *);
#define register_translation(id, callback) qemu_plugin_register_vcpu_tb_trans_cb(id, callback, NULL)
#else
#define TRANSLATION_PARAMETERS uint64_t id, struct block *block
#define END_PARAMETERS uint64_t id, void *unused
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(TRANSLATION_PARAMETERS));
#define register_translation qemu_plugin_register_vcpu_tb_trans_cb
#endif
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(END_PARAMETERS), void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct instruction *, void (*)(unsigned, void *),
                                            int registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct instruction *,
                                      void (*)(unsigned, uint32_t, uint64_t, void *),
                                      int registers, int directions, void *data);
size_t qemu_plugin_tb_n_insns(const struct block *);
struct instruction *qemu_plugin_tb_get_insn(const struct block *, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct instruction *);

int qemu_plugin_version = PLUGIN_VERSION;

#define ACCESS (UINT64_C(1) << 32)
#define CAPACITY 8192

static uint64_t events[CAPACITY];
static size_t count;
static int pipe_end;

static void flush(void)
{
    const char *next = (const char *)events;
    size_t left = count * sizeof events[0];
    count = 0;
    while (left > 0) {
        ssize_t written = write(pipe_end, next, left);
        if (written >= 0) {
            next += written;
            left -= (size_t)written;
        } else if (errno != EINTR) {
            _exit(1); /* The reader is gone, even if it was killed: do not run on without it. */
        }
    }
}

static void record(uint64_t event)
{
    events[count++] = event;
    if (count == CAPACITY) {
        flush();
    }
}

static void on_instruction(unsigned cpu, void *address)
{
    record((uintptr_t)address);
}

static void on_access(unsigned cpu, uint32_t info, uint64_t address, void *unused)
{
    record((uint32_t)address | ACCESS);
}

static void on_translation(TRANSLATION_PARAMETERS)
{
    size_t length = qemu_plugin_tb_n_insns(block);
    for (size_t i = 0; i < length; i++) {
        struct instruction *instruction = qemu_plugin_tb_get_insn(block, i);
        void *address = (void *)(uintptr_t)qemu_plugin_insn_vaddr(instruction);
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_instruction, NO_REGISTERS, address);
        qemu_plugin_register_vcpu_mem_cb(instruction, on_access, NO_REGISTERS, READS_AND_WRITES,
                                         NULL);
    }
}

static void on_end(END_PARAMETERS)
{
    flush();
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    if (argc != 1 || strncmp(argv[0], "fd=", 3) != 0) {
        return 1;
    }
    pipe_end = atoi(argv[0] + 3);
    register_translation(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_end, NULL);
    return 0;
}
