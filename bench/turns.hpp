// Times two pieces of work in turns, and prints their ratio.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

namespace bench {

using step = std::function<void()>;

inline double median(std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
}

/// The median microseconds of a step, over about 50 ms.
inline double take_turn(const step& run) {
    using clock = std::chrono::steady_clock;
    std::vector<double> times;
    for (const auto end = clock::now() + std::chrono::milliseconds{50};
         times.size() < 3 || clock::now() < end;) {
        const auto start = clock::now();
        run();
        times.push_back(std::chrono::duration<double, std::micro>{clock::now() - start}.count());
    }
    return median(times);
}

void print_row(const std::string& title, const auto&... cells) {
    std::cout << std::left << std::setw(36) << title << std::right;
    ((std::cout << std::setw(11) << cells), ...) << '\n' << std::flush;
}

/// Each call of `base` or `other` takes so many `steps`.
inline void compare(const std::string& title, const step& base, const step& other,
                    std::size_t rounds, std::size_t steps = 1) {
    std::vector<double> base_times;
    std::vector<double> other_times;
    std::vector<double> ratios;
    for (std::size_t round = 0; round < rounds; ++round) {
        base_times.push_back(take_turn(base) / static_cast<double>(steps));
        other_times.push_back(take_turn(other) / static_cast<double>(steps));
        ratios.push_back(other_times.back() / base_times.back());
    }
    print_row(title, median(base_times), median(other_times), median(ratios),
              std::ranges::min(ratios), std::ranges::max(ratios));
}

} // namespace bench
