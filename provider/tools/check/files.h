/* Judges a program that is not running, by its files and this check's own environment. */
#ifndef OG_TOOLS_CHECK_FILES_H
#define OG_TOOLS_CHECK_FILES_H

#include "tools/check/program.h"

void og_check_files(struct og_program *program);

#endif
