// Finds and reads the files of CSLM's golden cases.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/io/cslm.hpp"
#include "support/values.hpp"

namespace io_test {

inline constexpr std::array case_names{
    "class_softmax",  "dropout",      "join",        "mlp",   "mlp_short_batch",
    "mlp_sig",        "ngram",        "ngram_aux",   "split", "split1",
    "split_inactive", "split_nested", "split_shared"};

class golden_case {
public:
    explicit golden_case(std::string_view name)
        : folder_{std::filesystem::path{"tests/io/cslm/cases"} / name} {
        REQUIRE_MESSAGE(exists(folder_), "run the tests from the project's root");
    }

    /// The file from CSLM itself.
    [[nodiscard]] std::filesystem::path original(std::string_view file) const {
        return folder_ / file;
    }

    /// The file from `textbook/`, if there is one.
    [[nodiscard]] std::filesystem::path path(std::string_view file) const {
        const std::filesystem::path corrected = folder_ / "textbook" / file;
        return exists(corrected) ? corrected : original(file);
    }

    [[nodiscard]] bool has(std::string_view file) const { return exists(path(file)); }

    [[nodiscard]] test::table matrix(std::string_view file) const {
        std::ifstream in{path(file)};
        std::vector<double> values;
        std::size_t rows = 0;
        for (std::string line; std::getline(in, line); ++rows)
            std::ranges::copy(numbers_in(line), std::back_inserter(values));
        REQUIRE_MESSAGE(rows > 0, path(file));
        return test::table{nnet::matrix_view{values.data(), rows, values.size() / rows}};
    }

    /// The numbers of a key in `about`; none if it is not there.
    [[nodiscard]] std::vector<double> about(const std::string& key) const {
        std::ifstream in{original("about")};
        for (std::string line; std::getline(in, line);)
            if (line.starts_with(key + ' ')) return numbers_in(line.substr(key.size()));
        return {};
    }

    [[nodiscard]] nnet::cslm::load_options options() const {
        return {.class_sizes = test::converted<std::size_t>(about("class_sizes"))};
    }

private:
    static std::vector<double> numbers_in(const std::string& line) {
        std::istringstream in{line};
        return {std::istream_iterator<double>{in}, {}};
    }

    std::filesystem::path folder_;
};

} // namespace io_test
