// The losses of a network's heads, for code that does not know their types.
#pragma once

#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "nnet/core/pack.hpp"
#include "nnet/core/type_name.hpp"
#include "nnet/graph/settings.hpp"
#include "nnet/loss/loss.hpp"
#include "nnet/loss/per_head.hpp"

namespace nnet::detail {

class any_loss {
public:
    struct head_facts {
        std::string_view name;
        bool averages = false;
        bool classifies = false;
        std::string_view term = {}; ///< The name that its statistics have.
    };

    any_loss() = default;
    any_loss(const any_loss&) = delete;
    any_loss& operator=(const any_loss&) = delete;
    virtual ~any_loss() = default;

    [[nodiscard]] virtual head_facts of(std::size_t head) const = 0;
    [[nodiscard]] virtual double factor(std::size_t head) const = 0;
    /// Options can change between steps, and a step must not stop once some head has been scored.
    virtual void check_options() const = 0;
    virtual void visit_settings(setting_visitor visit) = 0;
};

struct loss_members {
    int program;
    void operator()() const {}
};

/// A name is ambiguous here just if the loss has a member of that name.
template <class Loss>
struct loss_probe : Loss, loss_members {};

template <class Loss>
concept looks_like_formula =
    std::is_class_v<Loss> && !std::is_final_v<Loss> && !elementwise_loss<Loss> &&
    !requires { &loss_probe<Loss>::operator(); } && requires { &loss_probe<Loss>::program; };

template <class Loss>
class typed_loss final : public any_loss {
    using losses = head_losses<Loss>;

public:
    Loss all;

    explicit typed_loss(Loss given) : all{std::move(given)} {
        // Here and not in the class, all of whose uses Clang would then refuse as well.
        static_assert(!looks_like_formula<Loss>,
                      "nnet: a loss takes (output, target), or else one pass, and then it needs "
                      "#include <nnet/losses.hpp>");
    }

    [[nodiscard]] head_facts of(std::size_t head) const override {
        head_facts facts;
        for_each_index<losses::count>([&](auto each) {
            constexpr std::string_view name = type_name<head_loss<Loss, each>>();
            if (each == head)
                facts = {name, averages(unscaled(losses::template of<each>(all))),
                         losses::classifies[each]};
        });
        return facts;
    }

    [[nodiscard]] double factor(std::size_t head) const override {
        double found = 1;
        for_each_index<losses::count>([&](auto each) {
            if (each == head) found = factor_of(losses::template of<each>(all));
        });
        return found;
    }

    void check_options() const override {
        for_each_index<losses::count>([&](auto head) {
            check_in_head(head, losses::count, [&] {
                factor_of(losses::template of<head>(all));
                check_settings(unscaled(losses::template of<head>(all)));
            });
        });
    }

    void visit_settings(setting_visitor visit) override {
        if constexpr (losses::several)
            for_each_index<losses::count>(
                [&](auto head) { visit_one(visit, head, std::get<head>(all)); });
        else
            visit_one(visit, 0, all);
    }

private:
    template <class One>
    static void visit_one(setting_visitor visit, std::size_t head, One& loss) {
        visit_declared(visit, "loss", head, loss);
        if constexpr (requires { loss.reduction = reduction::sum; })
            visit_setting(visit, {"reduction", "loss", head}, loss.reduction);
    }

    template <class One>
    static void visit_one(setting_visitor visit, std::size_t head, scaled<One>& given) {
        visit_setting(visit, {"scale", "loss", head}, given.factor);
        visit_one(visit, head, given.loss);
    }
};

} // namespace nnet::detail
