// The command line of the programs that time a public transformer.
#pragma once

#include <nnet/int8.hpp>
#include <nnet/io/pytorch.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "../examples/text/models.hpp"
#include "calls.hpp"
#include "workloads.hpp"

namespace bench {

/// Calls `use` with the frozen model. Without a file its weights are random, and as quick.
template <class Network>
void with_frozen(const std::vector<std::string>& arguments,
                 const nnet::pytorch::load_options& names, const auto& use) {
    if (arguments.size() < 2 || arguments.size() > 3 ||
        (arguments[1] != "fp32" && arguments[1] != "int8"))
        throw std::invalid_argument{"expected THREADS fp32|int8 [WEIGHTS]"};
    nnet::thread_pool pool{parse_count("THREADS", arguments[0])};
    nnet::model<Network> model{nnet::seed{1}};
    if (arguments.size() == 3) nnet::pytorch::load(model, arguments[2], names);
    use(arguments[1] == "int8" ? nnet::frozen_model{model, nnet::int8, nnet::cpu{pool}}
                               : nnet::frozen_model{model, nnet::cpu{pool}});
}

} // namespace bench
