#include "cli/command.h"

int main(int argc, char** argv) { return memplan::runCommandLine({argv + 1, argv + argc}); }
