// Moves one model's parameters towards another's: Polyak averaging, or an exponential moving
// average.
#pragma once

#include <cstddef>

#include "nnet/backend/backend.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/core/option_checks.hpp"
#include "nnet/graph/tensor_set.hpp"
#include "nnet/model/model.hpp"

namespace nnet {

/// target = (1 - rate) target + rate source, for all the parameters and statistics, frozen or not.
/// It allocates nothing.
template <class Network, class Backend, fusion Fusion, fusion SourceFusion>
void blend(model<Network, Backend, Fusion>& target,
           const model<Network, Backend, SourceFusion>& source, double rate) {
    if (!detail::is_finite(rate) || rate < 0 || rate > 1)
        detail::refuse_option("blend", "a ", "rate", " from 0 to 1", rate);
    auto& to = detail::inside(target.parameters());
    const auto& from = detail::inside(source.parameters());
    to.check_part(from, "source of blend");
    for (std::size_t site = 0; site < to.graph->site_count(); ++site) {
        const auto old = to.whole(site);
        // In floats, 1 - rate would lose most of a small rate.
        evaluate(to.backend_at(site), old,
                 where(detail::as_tree(rate == 1 ? 1 : 0) > expr::zero, from.whole(site),
                       old + rate * (from.whole(site) - old)));
    }
    to.version.renew();
}

} // namespace nnet
