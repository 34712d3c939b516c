/* Comes before each of ICU's files. It has the headers that they share, so that those are
 * parsed once, and the locks that this C++ library leaves out for want of threads. */
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>

namespace std {
struct mutex {
    void lock() {}
    void unlock() {}
};

struct condition_variable {
    void wait(unique_lock<mutex> &) {}
    void notify_all() {}
};
} // namespace std

#include "charstr.h"
#include "cmemory.h"
#include "umutex.h"
#include "unicode/locid.h"
#include "unicode/uniset.h"
#include "unicode/unistr.h"
