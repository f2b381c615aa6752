#include "cli/commands.h"
#include "cli/process.h"

int main(int argc, char **argv)
{
    process_begin();
    enum exit_code code = run_command_line(argv + (argc > 0));
    process_end();
    return (int)code;
}
