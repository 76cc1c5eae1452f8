// Lets threads wait for each other. With MinGW's GCC 12, a `std::latch` can sleep for ever.
#pragma once

#include <atomic>
#include <cstddef>
#include <thread>

namespace test {

class meeting {
public:
    explicit meeting(std::ptrdiff_t threads) : missing_{threads} {}

    void arrive_and_wait() {
        for (--missing_; missing_ > 0;) std::this_thread::yield();
    }

private:
    std::atomic<std::ptrdiff_t> missing_;
};

} // namespace test
