// A C face on cctz, since libc knows only one zone at a time.
#include "zipperd/base/zone.h"

#include <array>
#include <cctz/time_zone.h>
#include <cstdlib>
#include <list>
#include <mutex>

struct zd_zone {
    std::string name;
    cctz::time_zone rules;
};

namespace
{

constexpr int64_t second = 1000000;

int64_t whole_seconds(int64_t time)
{
    return time / second - (time % second < 0 ? 1 : 0);
}

cctz::time_zone::civil_lookup look_up_wall(const zd_zone *zone, int64_t wall)
{
    return zone->rules.lookup(cctz::civil_second(1970) + whole_seconds(wall));
}

int64_t with_fraction_of(int64_t wall, cctz::time_point<cctz::seconds> instant)
{
    return (instant.time_since_epoch().count() - whole_seconds(wall)) * second + wall;
}

constexpr int64_t day = 86400 * second, unsteady = INT64_MIN;

int64_t offset_at(const zd_zone *zone, int64_t instant)
{
    const cctz::time_point<cctz::seconds> point{cctz::seconds{whole_seconds(instant)}};
    return zone->rules.lookup(point).offset * second;
}

// The offset, if it holds for two days either side. Most times fall on a few such days, and asking
// cctz for each is slow.
int64_t steady_offset(const zd_zone *zone, int64_t time)
{
    struct remembered {
        const zd_zone *zone;
        int64_t midnight, offset;
    };
    static thread_local std::array<remembered, 256> days;

    const int64_t midnight = time / day * day;
    remembered &known = days[static_cast<size_t>(time / day) % days.size()];
    if (known.zone != zone || known.midnight != midnight) {
        known = {zone, midnight, offset_at(zone, midnight)};
        for (int64_t other = midnight - 2 * day; other <= midnight + 2 * day; other += day)
            if (offset_at(zone, other) != known.offset)
                known.offset = unsteady;
    }
    return known.offset;
}

} // namespace

const zd_zone *zd_zone_find(const char *name)
{
    static std::mutex lock;
    static std::list<zd_zone> zones;

    // What "localtime" means can change under stored data.
    const std::string asked = name;
    const bool is_offset = name[0] == '+' || name[0] == '-';
    cctz::time_zone rules;
    if (asked.empty() || asked == "localtime" ||
        !cctz::load_time_zone(is_offset ? "Fixed/UTC" + asked + ":00" : asked, &rules))
        return nullptr;

    const std::lock_guard<std::mutex> locked(lock);
    for (const zd_zone &zone : zones)
        if (zone.name == asked)
            return &zone;
    return &zones.emplace_back(zd_zone{asked, rules});
}

const char *zd_zone_name(const zd_zone *zone)
{
    return zone->name.c_str();
}

int64_t zd_zone_wall(const zd_zone *zone, int64_t instant)
{
    const int64_t offset = steady_offset(zone, instant);
    return instant + (offset == unsteady ? offset_at(zone, instant) : offset);
}

int64_t zd_zone_instant(const zd_zone *zone, int64_t wall)
{
    return zd_zone_instant_near(zone, wall, wall - 2 * day);
}

int64_t zd_zone_instant_near(const zd_zone *zone, int64_t wall, int64_t near)
{
    if (const int64_t offset = steady_offset(zone, wall); offset != unsteady)
        return wall - offset;
    const auto found = look_up_wall(zone, wall);
    const int64_t first = with_fraction_of(wall, found.pre);
    const int64_t again = with_fraction_of(wall, found.post);
    const bool twice = found.kind == cctz::time_zone::civil_lookup::REPEATED;
    return twice && std::llabs(again - near) < std::llabs(first - near) ? again : first;
}
