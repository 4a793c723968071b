/* Runs a binary image on simavr's ATmega2560, with RAM up to 64 KiB as its external bus allows.
 * Prints what the program writes to GPIOR0, until it sleeps. */
#include <simavr/sim_avr.h>
#include <simavr/sim_io.h>
#include <stdio.h>

#define GPIOR0 0x3E

static void print(avr_t *avr, avr_io_addr_t address, uint8_t value, void *unused)
{
    putchar(value);
}

int main(int argc, char **argv)
{
    avr_t *avr = avr_make_mcu_by_name("atmega2560");
    int state;
    avr->ramend = 0xFFF0;
    avr_init(avr);
    avr->codeend = fread(avr->flash, 1, avr->flashend + 1, fopen(argv[1], "rb"));
    avr_register_io_write(avr, GPIOR0, print, NULL);
    do {
        state = avr_run(avr);
    } while (state != cpu_Done && state != cpu_Crashed && avr->cycle < 2000000000);
    return state != cpu_Done;
}
