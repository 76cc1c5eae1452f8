# Defines nnet's CMake targets, for an installed nnet and for a checkout alike.

# Sets <package>_includes to the folders of a library's headers, or adds how to get the library to
# the variable `missing`. nnet links none of them. A target that the project has already comes
# first, then the library's CMake package, and then the bare headers, which are all that conda-forge
# installs of Boost.
function(_nnet_find_headers package target header)
  if(NOT TARGET ${target})
    find_package(${package} CONFIG QUIET)
  endif()
  if(TARGET ${target})
    get_target_property(folders ${target} INTERFACE_INCLUDE_DIRECTORIES)
  else()
    find_path(nnet_${package}_INCLUDE_DIR ${header} DOC "The folder that holds ${header}")
    set(folders "${nnet_${package}_INCLUDE_DIR}")
  endif()
  if(folders)
    set(${package}_includes "${folders}" PARENT_SCOPE)
  else()
    file(STRINGS "${_nnet_packaging}/dependencies.txt" advice REGEX "^${package}=")
    string(REPLACE "${package}=" "" advice "${advice}")
    set(missing "${missing}${advice}\n" PARENT_SCOPE)
  endif()
endfunction()

# The options without which nnet fails to build, or to run rightly. meson.build has them too.
function(_nnet_add_platform_options)
  set(options)
  if(MSVC)
    set(options /bigobj /utf-8)
  elseif(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # MinGW's GCC does not align its stack for AVX.
    set(options -Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
  elseif(EMSCRIPTEN)
    set(options -msimd128)
    # By default a throw ends the program. A project may have chosen another cure.
    if(NOT CMAKE_CXX_FLAGS MATCHES "exceptions")
      list(APPEND options -fwasm-exceptions)
      target_link_options(nnet::nnet INTERFACE -fwasm-exceptions)
    endif()
  endif()
  target_compile_options(nnet::nnet INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
endfunction()

# nnet_define_targets(<folder of nnet's headers> [GLOBAL])
#
# Sets nnet_MISSING and nnet_io_MISSING to advice on the libraries that each target lacks, if any.
function(nnet_define_targets include_folder)
  set(missing "")
  _nnet_find_headers(Boost Boost::headers boost/hana.hpp)
  _nnet_find_headers(hwy hwy::hwy hwy/highway.h)
  set(nnet_MISSING "${missing}" PARENT_SCOPE)
  if(missing)
    return()
  endif()

  if(NOT TARGET nnet::nnet)
    add_library(nnet::nnet INTERFACE IMPORTED ${ARGN})
    target_compile_features(nnet::nnet INTERFACE cxx_std_20)
    set_property(TARGET nnet::nnet PROPERTY
      INTERFACE_INCLUDE_DIRECTORIES "${include_folder}" ${Boost_includes} ${hwy_includes})
    # In a browser, threads are the project's choice: a page needs special HTTP headers for them.
    if(NOT EMSCRIPTEN)
      find_package(Threads REQUIRED)
      target_link_libraries(nnet::nnet INTERFACE Threads::Threads)
    endif()
    _nnet_add_platform_options()

    add_library(nnet::io INTERFACE IMPORTED ${ARGN})
    target_link_libraries(nnet::io INTERFACE nnet::nnet)
  endif()

  _nnet_find_headers(nlohmann_json nlohmann_json::nlohmann_json nlohmann/json.hpp)
  set_property(TARGET nnet::io PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${nlohmann_json_includes})
  set(nnet_io_MISSING "${missing}" PARENT_SCOPE)
endfunction()

set(_nnet_packaging "${CMAKE_CURRENT_LIST_DIR}")
include("${CMAKE_CURRENT_LIST_DIR}/nnet-dispatch.cmake")
