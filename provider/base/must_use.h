#ifndef OG_BASE_MUST_USE_H
#define OG_BASE_MUST_USE_H

/* Before a function whose result says whether it worked. */
#define OG_MUST_USE __attribute__((warn_unused_result))

#endif
