/* np.sort for numbers of 32 and 64 bits. numpy's quicksort mispredicts a branch at every other
 * comparison, and its vector sorts need wider vectors than WebAssembly has. */
#ifndef ORTET_RADIX_SORT_H
#define ORTET_RADIX_SORT_H

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace ortet {

constexpr std::size_t LEAST_RADIX_SORT = 128, SMALL_BUCKET = 24;
constexpr int MOST_RADIX_BITS = 11;

/* The passes that are under way each take other bits of a key, so this is enough for them all. */
constexpr std::size_t BUCKET_ROOM = (64 / MOST_RADIX_BITS + 2) << MOST_RADIX_BITS;

inline int width_of(std::uint64_t nonzero) {
    return 64 - __builtin_clzll(nonzero);
}

/* Deals keys into buckets by the first bits in which they differ, until the buckets are small. */
template <class Key> void deal(Key *keys, std::size_t count, Key *spare, std::uint32_t *ends) {
    Key least = keys[0], most = keys[0];
#pragma clang loop vectorize(disable) unroll_count(4)
    for (std::size_t i = 1; i < count; i++) {
        least = std::min(least, keys[i]);
        most = std::max(most, keys[i]);
    }
    if (least == most)
        return;
    int shift = std::max(0, width_of(most - least) - std::min(width_of(count), MOST_RADIX_BITS));
    std::size_t buckets = ((most - least) >> shift) + 1;
    std::fill_n(ends, buckets, 0);
#pragma unroll 4
    for (std::size_t i = 0; i < count; i++)
        ends[((spare[i] = keys[i]) - least) >> shift]++;
    std::uint32_t start = 0, largest = 0;
    for (std::size_t i = 0; i < buckets; i++) {
        largest = std::max(largest, ends[i]);
        start += std::exchange(ends[i], start);
    }
#pragma unroll 4
    for (std::size_t i = 0; i < count; i++)
        keys[ends[(spare[i] - least) >> shift]++] = spare[i];
    start = 0;
    for (std::size_t i = 0; i < buckets && shift > 0 && largest > SMALL_BUCKET; start = ends[i++])
        if (ends[i] - start > SMALL_BUCKET)
            deal(keys + start, ends[i] - start, spare, ends + buckets);
}

/* An insertion sort, whose first step for each key takes no branch. */
template <class Key> void settle(Key *keys, std::size_t count) {
    Key largest = std::max(keys[0], keys[1]);
    keys[0] = std::min(keys[0], keys[1]);
    for (std::size_t i = 2; i < count; i++) {
        Key smaller = std::min(largest, keys[i]);
        largest = std::max(largest, keys[i]);
        std::size_t at = i - 1;
        for (; at > 0 && keys[at - 1] > smaller; at--)
            keys[at] = keys[at - 1];
        keys[at] = smaller;
    }
    keys[count - 1] = largest;
}

/* Returns false if it has done nothing, as when there is no memory for a copy of the values. */
template <class T> bool radix_sort(T *values, std::size_t count) {
    if constexpr (!std::is_arithmetic_v<T> || (sizeof(T) != 4 && sizeof(T) != 8)) {
        return false;
    } else {
        /* A key is a whole number in the order of the values. */
        using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
        constexpr int top = sizeof(Key) * CHAR_BIT - 1;
        constexpr bool is_float = std::is_floating_point_v<T>;
        constexpr Key sign = Key{std::is_signed_v<T>} << top;
        /* So many NaNs have their sign set. They would come first, and go round to the end. */
        constexpr Key turn = is_float ? (Key{1} << (std::numeric_limits<T>::digits - 1)) - 1 : 0;
        auto flipped = [](Key bits) { return is_float ? bits ^ (-(bits >> top) & ~sign) : bits; };

        if (count < LEAST_RADIX_SORT)
            return false;
        auto *spare = static_cast<Key *>(std::malloc((count + BUCKET_ROOM) * sizeof(Key)));
        if (!spare)
            return false;
        auto *keys = reinterpret_cast<Key *>(values);
        for (std::size_t i = 0; i < count; i++)
            keys[i] = (flipped(keys[i]) ^ sign) - turn;
        deal(keys, count, spare, reinterpret_cast<std::uint32_t *>(spare + count));
        settle(keys, count);
        for (std::size_t i = 0; i < count; i++)
            keys[i] = flipped((keys[i] + turn) ^ sign);
        std::free(spare);
        return true;
    }
}

} // namespace ortet

#endif
