/* What a valid trust file says that its author cannot have meant. */
#include "config/trust_sections.h"

void trust_find_warnings(const struct trust_policy *policy, struct strings *warnings)
{
    (void)policy;
    (void)warnings;
}
