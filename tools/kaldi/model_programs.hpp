// The programs that make, show and edit nnet1 models without running them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "command_line.hpp"
#include "model_output.hpp"
#include "nnet/core/error.hpp"
#include "nnet/io/kaldi/nnet1.hpp"

namespace tools {

namespace nnet1 = nnet::kaldi::nnet1;

inline void initialize(command_line& line) {
    model_output out{line}; // NOLINT(misc-const-correctness): parsing sets its flag
    int seed = 777;
    line.add("--seed", seed, "Fixes the random numbers");
    const auto names = line.parse("PROTOTYPE MODEL-OUT", 2, 2);
    out.write(names[1],
              nnet1::initialise(names[0], {static_cast<std::uint32_t>(seed), line.allowed()}));
    line.log("Written initialized model to " + names[1]);
}

inline void info(command_line& line) {
    const auto names = line.parse("MODEL", 1, 1);
    print(nnet1::summary(nnet1::read(names[0], line.allowed())));
    line.log("Printed info about " + names[0]);
}

/// `choice` is NETWORK or COMPONENT:NETWORK, counted from 1.
inline nnet1::description chosen_branch(nnet1::description model, std::string_view choice) {
    const auto index = [choice](std::string_view number) {
        const auto found = nnet::detail::ark::to_number<std::size_t>(number).value_or(0);
        if (found == 0)
            nnet::detail::fail("--from-parallel-component: expected NETWORK or COMPONENT:NETWORK, "
                               "counted from 1, found ",
                               choice);
        return found - 1;
    };
    const std::size_t colon = choice.find(':');
    if (colon == std::string_view::npos) return nnet1::branch(std::move(model), index(choice));
    return nnet1::branch(std::move(model), index(choice.substr(colon + 1)),
                         index(choice.substr(0, colon)));
}

inline void copy(command_line& line) {
    model_output out{line}; // NOLINT(misc-const-correctness): parsing sets its flag
    std::string branch;
    std::size_t first = 0;
    std::size_t last = 0;
    float dropout_rate = -1;
    line.add("--from-parallel-component", branch,
             "Take network K of the first parallel component, or with C:K of component C");
    line.add("--remove-first-components,--remove-first-layers", first, "Drop so many at the start");
    line.add("--remove-last-components,--remove-last-layers", last, "Drop so many at the end");
    line.add("--dropout-rate", dropout_rate, "The new rate of each dropout; -1 keeps the old");
    const auto names = line.parse("MODEL-IN MODEL-OUT", 2, 2);

    nnet1::description model = nnet1::read(names[0], line.allowed());
    nnet::detail::blaming(names[0], [&] {
        if (!branch.empty()) model = chosen_branch(std::move(model), branch);
        model = nnet1::trim(std::move(model), first, last);
    });
    if (dropout_rate != -1) model = nnet1::with_dropout_rate(std::move(model), dropout_rate);
    out.write(names[1], model);
    line.log("Written 'nnet1' to " + names[1]);
}

inline void concat(command_line& line) {
    model_output out{line}; // NOLINT(misc-const-correctness): parsing sets its flag
    const auto names = line.parse("MODEL-IN MODEL-IN... MODEL-OUT", 3, nnet::dynamic);
    line.log("Reading " + names[0]);
    nnet1::description model = nnet1::read(names[0], line.allowed());
    for (std::size_t i = 1; i + 1 < names.size(); ++i) {
        line.log("Concatenating " + names[i]);
        nnet1::description next = nnet1::read(names[i], line.allowed());
        nnet::detail::blaming(
            names[i], [&] { model = nnet1::concatenate(std::move(model), std::move(next)); });
    }
    out.write(names.back(), model);
    line.log("Written model to " + names.back());
}

} // namespace tools
