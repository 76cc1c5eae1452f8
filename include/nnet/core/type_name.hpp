// The bare name of a type, which is a layer's name unless it states one.
#pragma once

#include <string_view>

#include "nnet/core/attributes.hpp"

namespace nnet::detail {

// GCC leaves out the namespace of a type that shares it with the function, so no type may.
namespace spelling {

/// Some text that differs for different types.
template <class T>
constexpr std::string_view type_signature() {
#if NNET_GNU_EXTENSIONS
    return static_cast<const char*>(__PRETTY_FUNCTION__);
#else
    return __FUNCSIG__;
#endif
}

} // namespace spelling

using spelling::type_signature;

/// The type in a signature, with its scopes.
constexpr std::string_view type_in(std::string_view signature) {
    if (signature.ends_with(']')) { // GCC and Clang: "... [T = nnet::relu]"
        signature.remove_prefix(signature.find("T = ") + 4);
        return signature.substr(0, signature.find_first_of(";]"));
    }
    // MSVC: "... type_signature<struct nnet::relu>(void)"
    signature.remove_prefix(signature.find(' ', signature.find("type_signature<")) + 1);
    return signature.substr(0, signature.find_last_not_of(' ', signature.rfind('>') - 1) + 1);
}

/// `affine` for `nnet::affine<10>`: without scopes and template arguments, which compilers print
/// differently.
constexpr std::string_view bare_name(std::string_view name) {
    for (int depth = 0; depth != 0 || name.ends_with('>'); name.remove_suffix(1))
        depth += static_cast<int>(name.back() == '>') - static_cast<int>(name.back() == '<');
    return name.substr(name.rfind(':') + 1);
}

template <class T>
constexpr std::string_view type_name() {
    return bare_name(type_in(type_signature<T>()));
}

} // namespace nnet::detail
