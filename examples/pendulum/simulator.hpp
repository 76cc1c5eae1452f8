// A pendulum whose motor is too weak to lift it, with the constants of Gymnasium's Pendulum-v1.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <random>

namespace control {

inline constexpr float pi = std::numbers::pi_v<float>;

struct pendulum {
    static constexpr std::size_t episode = 200; ///< In steps.

    float angle = 0; ///< From upright, between -pi and pi.
    float speed = 0;

    static pendulum anywhere(std::mt19937& random) {
        std::uniform_real_distribution within_one{-1.F, 1.F};
        return {pi * within_one(random), within_one(random)};
    }

    [[nodiscard]] std::array<float, 3> observed() const {
        return {std::cos(angle), std::sin(angle), speed / 4};
    }

    /// Moves on by 0.05 s, and returns the reward, which is 0 at best.
    float step(float torque) {
        torque = std::clamp(torque, -2.F, 2.F);
        const float cost = angle * angle + 0.1F * speed * speed + 0.001F * torque * torque;
        speed = std::clamp(speed + (15 * std::sin(angle) + 3 * torque) * 0.05F, -8.F, 8.F);
        angle = std::remainder(angle + speed * 0.05F, 2 * pi);
        return -cost;
    }
};

} // namespace control
