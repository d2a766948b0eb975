/* What kind of program the host is, as far as its descriptors tell. */
#ifndef OG_CLIENT_HOST_SURVEY_H
#define OG_CLIENT_HOST_SURVEY_H

#include <stdbool.h>

/*
 * Whether jobs may need descriptors of their own: the process has an event queue, a network socket
 * or many local ones, or cannot be inspected. Anything else can only be waiting with select or
 * poll, where the same descriptor may appear many times. Takes about a millisecond.
 */
bool og_host_may_be_server(void);

#endif
