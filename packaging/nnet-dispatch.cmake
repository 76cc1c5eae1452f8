# nnet_dispatched_sources(<target> <source>...)
#
# Adds sources that use NNET_DEFINE_DISPATCHED to a target, once for each level of processor that
# <nnet/dispatch.hpp> knows. They are compiled with all of the target's own settings.
function(nnet_dispatched_sources target)
  set(x86_64 FALSE)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
    set(x86_64 TRUE)
  endif()
  if(NOT x86_64 OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    if(x86_64)
      message(WARNING "nnet chooses vectors at run time only with GCC, so ${target} gets one build")
    endif()
    target_sources(${target} PRIVATE ${ARGN})
    return()
  endif()

  # A source has one set of options in a target, so each level gets a file that includes it.
  foreach(source IN LISTS ARGN)
    get_filename_component(path "${source}" ABSOLUTE)
    string(MAKE_C_IDENTIFIER "${source}" name)
    foreach(level x86-64 x86-64-v3 x86-64-v4 cooperlake)
      set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/${target}_levels/${name}_${level}.cpp")
      file(GENERATE OUTPUT "${wrapper}" CONTENT "#include \"${path}\"\n")
      set_source_files_properties("${wrapper}" PROPERTIES
        COMPILE_OPTIONS "-march=${level};-fwhole-program;-fno-lto;-fno-ipa-icf"
        SKIP_PRECOMPILE_HEADERS TRUE
        SKIP_UNITY_BUILD_INCLUSION TRUE)
      target_sources(${target} PRIVATE "${wrapper}")
    endforeach()
  endforeach()
endfunction()
