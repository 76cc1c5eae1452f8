// Parses JSON that may be damaged or hostile, and takes values of a stated type out of it.
#pragma once

// clang-format off
#if !__has_include(<nlohmann/json.hpp>)
#error "nnet needs nlohmann/json for model files. Debian: nlohmann-json3-dev, Homebrew and vcpkg: nlohmann-json, conda-forge: nlohmann_json"
#endif
// clang-format on

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/io/reading.hpp"

namespace nnet::detail {

using json = nlohmann::json;

inline constexpr std::size_t max_json_depth = 64;

/// The parser's own test for a number that overflows is deleted by -ffast-math.
// NOLINTNEXTLINE(misc-no-recursion): `max_json_depth` at most
inline bool has_finite_numbers(const json& value) {
    if (value.is_structured()) return std::ranges::all_of(value, has_finite_numbers);
    return !value.is_number_float() || is_finite(value.get<double>());
}

/// Refuses deep nesting, and repeated keys, of which the parser would keep the last.
inline json parse_json(std::string_view source, std::string_view what) {
    std::array<std::set<std::string>, max_json_depth + 1> keys_at_depth;
    const auto check = [&](int level, json::parse_event_t event, const json& value) {
        const auto depth = static_cast<std::size_t>(level);
        if (depth >= max_json_depth)
            fail<file_error>(what, " is nested more than ", max_json_depth, " deep");
        if (event == json::parse_event_t::object_start) keys_at_depth[depth + 1].clear();
        if (event == json::parse_event_t::key &&
            !keys_at_depth[depth].insert(value.get<std::string>()).second)
            fail<file_error>(what, " has \"", printable(value.get<std::string>()), "\" twice");
        // Keeping values under a callback takes quadratic time, so a second pass builds them.
        return false;
    };
    // The parser would take a NUL for the end of the text.
    if (source.find('\0') != std::string_view::npos) fail<file_error>(what, " holds a NUL byte");
    try {
        [[maybe_unused]] const json nothing = json::parse(source, check);
        json parsed = json::parse(source);
        if (!has_finite_numbers(parsed))
            fail<file_error>(what, " is not valid JSON: number overflow");
        return parsed;
    } catch (const json::exception& fault) {
        const std::string_view cause = fault.what();
        fail<file_error>(what,
                         " is not valid JSON: ", printable(cause.substr(cause.find(' ') + 1), 160));
    }
}

/// JSON has no way to hold bytes that are not text, so they are refused.
inline std::string json_text(const json& value) {
    try {
        return value.dump();
    } catch (const json::type_error&) {
        fail("expected names in UTF-8, found other bytes in ",
             printable(value.dump(-1, ' ', true, json::error_handler_t::replace), 400));
    }
}

/// A value with the words that lead to it, so that a complaint says where it is.
class json_view {
public:
    json_view(const json& value, std::string place) : value_{&value}, place_{std::move(place)} {}

    [[nodiscard]] json_view operator[](const std::string& key) const {
        const auto found = object().find(key);
        if (found == object().end()) fail<file_error>(place_, " has no \"", key, '"');
        return {found->second, text(place_, ", \"", printable(key), '"')};
    }

    [[nodiscard]] const json::object_t& object() const { return as<json::object_t>("an object"); }
    [[nodiscard]] const json::array_t& array() const { return as<json::array_t>("an array"); }
    [[nodiscard]] const std::string& string() const { return as<std::string>("a string"); }
    [[nodiscard]] bool boolean() const { return as<bool>("true or false"); }
    [[nodiscard]] double real() const { return as<double>("a number with a decimal point"); }
    [[nodiscard]] std::uint64_t bits() const {
        return as<std::uint64_t>("a whole number of 0 or more");
    }
    [[nodiscard]] std::size_t count() const {
        if (!std::in_range<std::size_t>(bits()))
            fail<file_error>(place_, ": ", bits(), " is too large for a 32-bit program");
        return static_cast<std::size_t>(bits());
    }

    [[nodiscard]] const std::string& place() const { return place_; }

private:
    template <class T>
    [[nodiscard]] const T& as(std::string_view expected) const {
        const T* typed = value_->get_ptr<const T*>();
        if (typed == nullptr)
            fail<file_error>(place_, ": expected ", expected, ", found ",
                             printable(value_->dump()));
        return *typed;
    }

    const json* value_;
    std::string place_;
};

} // namespace nnet::detail
