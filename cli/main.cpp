#include "cli/command.h"

int main(int argc, char** argv) { return memplan::runCommandLine(memplan::allCommands(), {argv + 1, argv + argc}); }
