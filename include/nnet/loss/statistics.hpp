// What a loss reports.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <ostream>
#include <string_view>
#include <type_traits>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"

namespace nnet {

namespace detail {
struct statistics_codec;
}

/// Sums over rows, each row counted with its weight. With no weight seen, the averages are NaN.
class loss_statistics {
public:
    struct sums {
        double weight = 0;
        double loss = 0;
        double entropy = 0;
        double correct = 0;                  ///< Each row with the absolute value of its weight.
        double magnitude = std::abs(weight); ///< The sum of those absolute values.
    };

    loss_statistics() = default;

    /// `classifies` says whether target entropy and accuracy have a meaning for this loss.
    loss_statistics(const sums& totals, bool classifies, std::string_view name = {})
        : sums_{totals}, classifies_{classifies}, name_{name} {}

    /// Of a named term of a loss formula, and otherwise empty.
    [[nodiscard]] std::string_view name() const { return name_; }

    [[nodiscard]] const sums& totals() const { return sums_; }
    [[nodiscard]] double weight() const { return sums_.weight; }
    [[nodiscard]] double average_loss() const { return ratio(sums_.loss, sums_.weight); }

    /// For cross-entropy: e to the average loss.
    [[nodiscard]] double perplexity() const { return std::exp(average_loss()); }

    /// The lowest average loss that these targets allow.
    [[nodiscard]] double target_entropy() const { return ratio(sums_.entropy, sums_.weight); }

    [[nodiscard]] bool has_accuracy() const { return classifies_; }

    /// From 0 to 1: a row with a negative weight counts by the size of that weight.
    [[nodiscard]] double accuracy() const { return ratio(sums_.correct, sums_.magnitude); }

    /// The average loss of each stretch that has been ended.
    [[nodiscard]] const std::vector<double>& stretches() const { return stretches_; }

    /// Records the average loss since the last stretch ended, if any weight was seen.
    void end_stretch() {
        if (sums_.weight == ended_.weight) return;
        stretches_.push_back(ratio(sums_.loss - ended_.loss, sums_.weight - ended_.weight));
        ended_ = sums_;
    }

    /// Adds the sums, and appends the stretches.
    loss_statistics& operator+=(const loss_statistics& other) {
        add(sums_, other.sums_);
        add(ended_, other.ended_);
        classifies_ = classifies_ || other.classifies_;
        if (name_.empty()) name_ = other.name_;
        const std::vector<double> more = other.stretches_; // `other` may be this very object
        stretches_.insert(stretches_.end(), more.begin(), more.end());
        return *this;
    }

    friend loss_statistics operator+(loss_statistics a, const loss_statistics& b) { return a += b; }

    friend std::ostream& operator<<(std::ostream& out, const loss_statistics& s) {
        out << "loss " << s.average_loss();
        if (s.sums_.entropy != 0) out << ", target entropy " << s.target_entropy();
        if (s.classifies_) out << ", accuracy " << 100 * s.accuracy() << " %";
        out << ", weight " << s.weight();
        for (std::size_t i = 0; i < s.stretches_.size(); ++i)
            out << (i == 0 ? ", stretches " : " ") << s.stretches_[i];
        return out;
    }

private:
    friend detail::statistics_codec;

    static double ratio(double sum, double weight) {
        return weight == 0 ? detail::not_a_number<double>() : sum / weight;
    }

    static void add(sums& to, const sums& more) {
        to = {to.weight + more.weight, to.loss + more.loss, to.entropy + more.entropy,
              to.correct + more.correct, to.magnitude + more.magnitude};
    }

    sums sums_;
    sums ended_;
    bool classifies_ = false;
    std::string_view name_;
    std::vector<double> stretches_;
};

/// The statistics of each head, or of each term of a loss formula:
/// `auto [digit, speaker] = trainer.epoch(...)`. It prints as a line for each.
template <std::size_t Count>
struct head_statistics : std::array<loss_statistics, Count> {
    [[nodiscard]] const loss_statistics& term(std::string_view name) const {
        for (const loss_statistics& each : *this)
            if (each.name() == name) return each;
        detail::fail("the loss has no term \"", name, '"');
    }

    friend std::ostream& operator<<(std::ostream& out, const head_statistics& all) {
        for (std::size_t head = 0; head < Count; ++head) {
            out << (head == 0 ? "" : "\n") << all[head].name();
            if (all[head].name().empty()) out << "head " << head;
            out << ": " << all[head];
        }
        return out;
    }
};

} // namespace nnet

// NOLINTBEGIN(cert-dcl58-cpp): structured bindings need these
template <std::size_t Count>
struct std::tuple_size<nnet::head_statistics<Count>> : std::integral_constant<std::size_t, Count> {
};

template <std::size_t Index, std::size_t Count>
struct std::tuple_element<Index, nnet::head_statistics<Count>> {
    using type = nnet::loss_statistics;
};
// NOLINTEND(cert-dcl58-cpp)
