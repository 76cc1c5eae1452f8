// The flag --use-gpu, which has an effect only in a build with CUDA.
#pragma once

#include <string>
#include <utility>

#include "command_line.hpp"
#include "engines.hpp"
#include "nnet/core/error.hpp"

namespace tools {

class gpu_choice {
public:
    /// Until `offer`, the choice is "no".
    explicit gpu_choice(command_line& line) : line_{&line} {}

    void offer(std::string usual) {
        choice_ = std::move(usual);
        line_->add("--use-gpu", choice_, "yes, wait, optional or no; for a build with CUDA");
    }

    void check() const {
        if (choice_ != "yes" && choice_ != "wait" && choice_ != "optional" && choice_ != "no")
            nnet::detail::fail("--use-gpu: expected yes, wait, optional or no, found ", choice_);
    }

    /// What `cuda_engine` makes of the arguments, or null if the CPU is to run the model.
    template <class... Arguments>
    [[nodiscard]] auto engine_for([[maybe_unused]] const Arguments&... arguments) const {
        decltype(cuda_engine(arguments..., true)) found;
#ifdef NNET_WITH_CUDA
        if (choice_ == "no" || missing_) return found;
        found = cuda_engine(arguments..., choice_ != "optional");
        missing_ = !found;
        if (missing_) line_->log("There is no GPU, so the CPU is used", "WARNING");
#endif
        return found;
    }

private:
    command_line* line_;
    std::string choice_ = "no";
#ifdef NNET_WITH_CUDA
    mutable bool missing_ = false;
#endif
};

} // namespace tools
