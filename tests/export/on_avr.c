#include <avr/io.h>
#include <avr/sleep.h>

void run_all(void);

void put(char character)
{
    GPIOR0 = character;
}

int main(void)
{
    run_all();
    sleep_cpu();
}
