#!/bin/sh
# Prints the list of skipped tests that is named, as the last part of CTest's summary.
printf '\nSkipped, wholly or in part: %s\n' "$(sort -u "$1" | wc -l)"
sort -u "$1" | sed 's/^/    /'
