#include "issuance/ration.h"

enum { BURST = 20, COST_MS = 1000 };

bool ration_allows(struct log_ration *ration, int64_t monotonic_ms)
{
    int64_t full_at = (ration->full_at_ms > monotonic_ms ? ration->full_at_ms : monotonic_ms) + COST_MS;
    if (full_at > monotonic_ms + (int64_t)BURST * COST_MS) {
        ration->suppressed++;
        return false;
    }
    ration->full_at_ms = full_at;
    return true;
}

struct log_field ration_suppressed(struct log_ration *ration)
{
    uint64_t count = ration->suppressed;
    ration->suppressed = 0;
    return (struct log_field){ .name = "suppressed", .number = (int64_t)count, .is_number = count > 0 };
}
