/* ossl-gpud's command line. */
#ifndef OG_SERVICE_ARGUMENTS_H
#define OG_SERVICE_ARGUMENTS_H

#include "base/must_use.h"
#include "service/service.h"

enum og_arguments_result {
    OG_ARGUMENTS_RUN,
    OG_ARGUMENTS_ANSWERED, /* --help or --version */
    OG_ARGUMENTS_WRONG,    /* standard error says how */
};

struct og_socket_names {
    const char *each[OG_MOST_LISTENERS];
    size_t count;
};

/* Sets what the command line names, and leaves the other options as they are. */
OG_MUST_USE enum og_arguments_result og_arguments_read(int count, char **arguments,
                                                       struct og_service_options *options,
                                                       struct og_socket_names *sockets);

#endif
