// A trainer's sole right to keep a checkpoint.
#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "nnet/core/error.hpp"
#include "nnet/system/file_lock.hpp"

namespace nnet::detail {

/// A thread that has trained and saved with one trainer may go on with another, while the first
/// still lives. The first then loses its claim. Any other second claim is refused.
class checkpoint_claim {
public:
    explicit checkpoint_claim(const std::filesystem::path& path) {
        // MinGW frees a thread's own variables before their destructors run, so threads share one
        // table, and each has only its number in it.
        static std::mutex mutex;
        static std::map<std::pair<std::size_t, std::filesystem::path>, std::weak_ptr<shared_lock>>
            locks;
        static std::size_t threads = 0;
        const std::scoped_lock alone{mutex};
        thread_local const std::size_t this_thread = ++threads;
        std::erase_if(locks, [](const auto& entry) { return entry.second.expired(); });
        auto& earlier = locks[{this_thread, file_lock::path_for(path)}];
        lock_ = earlier.lock();
        if (!lock_ || !lock_->file.is_ours() || lock_->saver != std::this_thread::get_id())
            earlier = lock_ = std::make_shared<shared_lock>(path);
        lock_->saver = std::thread::id{};
        number_ = ++lock_->claims;
    }

    [[nodiscard]] bool is_lost() const { return number_ != lock_->claims; }

    void before_saving() const {
        if (is_lost()) fail<file_error>("a later trainer has taken this checkpoint over");
        lock_->saver = std::this_thread::get_id();
    }

private:
    struct shared_lock {
        explicit shared_lock(const std::filesystem::path& path) : file{path} {}

        file_lock file;
        std::atomic<std::size_t> claims = 0;
        std::atomic<std::thread::id> saver; ///< The thread that last saved under the latest claim.
    };

    std::shared_ptr<shared_lock> lock_;
    std::size_t number_ = 0;
};

} // namespace nnet::detail
