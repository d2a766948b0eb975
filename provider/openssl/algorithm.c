#include "openssl/algorithm.h"

#include <string.h>

static bool lists(const char *list, const char *separators, const char *word)
{
    for (size_t length = 0; list != NULL && *list != '\0'; list += length) {
        list += strspn(list, separators);
        length = strcspn(list, separators);
        if (length == strlen(word) && strncasecmp(list, word, length) == 0)
            return true;
    }
    return false;
}

bool og_algorithm_is(const OSSL_ALGORITHM *algorithm, const char *name)
{
    return lists(algorithm->algorithm_names, ":", name);
}

bool og_algorithm_has_property(const OSSL_ALGORITHM *algorithm, const char *property)
{
    return lists(algorithm->property_definition, ", ", property);
}

const OSSL_ALGORITHM *og_algorithms_of(const OSSL_PROVIDER *wrapped, int operation)
{
    static const OSSL_ALGORITHM none[1];
    int no_cache = 0;
    const OSSL_ALGORITHM *algorithms = OSSL_PROVIDER_query_operation(wrapped, operation, &no_cache);

    return algorithms != NULL ? algorithms : none;
}

const OSSL_ALGORITHM *og_algorithm_find(const OSSL_ALGORITHM *algorithms, const char *name)
{
    for (; algorithms->algorithm_names != NULL; algorithms++)
        if (og_algorithm_is(algorithms, name))
            return algorithms;
    return NULL;
}
