# The library for CMake and pkg-config users. Its tests and benchmarks build with Bazel.
cmake_minimum_required(VERSION 3.16...3.25)

file(READ include/mvcckit/version.h version_header)
if(NOT version_header MATCHES "_MAJOR ([0-9]+)[^_]+_VERSION_MINOR ([0-9]+)[^_]+_VERSION_PATCH ([0-9]+)")
  message(FATAL_ERROR "include/mvcckit/version.h does not give three version numbers")
endif()
project(mvcckit
  VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3}
  DESCRIPTION "The concurrent parts of an MVCC engine, as C++20 headers"
  LANGUAGES CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/mvcckit/version.h)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(MVCCKIT_INSTALL "Install mvcckit's headers, CMake package and pkg-config file" ${top_level})

find_package(Threads REQUIRED)
if(NOT TARGET absl::flat_hash_set)  # A parent project's abseil comes first.
  find_package(absl CONFIG REQUIRED)
endif()
set(abseil flat_hash_set hash inlined_vector)
list(TRANSFORM abseil PREPEND absl:: OUTPUT_VARIABLE abseil_targets)

add_library(mvcckit INTERFACE)
add_library(mvcckit::mvcckit ALIAS mvcckit)
target_compile_features(mvcckit INTERFACE cxx_std_20)
target_include_directories(mvcckit INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(mvcckit INTERFACE ${abseil_targets} Threads::Threads)

include(cmake/mvcckitC.cmake)
mvcckit_add_c_api(src)

if(MVCCKIT_INSTALL)
  include(CMakePackageConfigHelpers)
  include(GNUInstallDirs)

  install(DIRECTORY include/mvcckit TYPE INCLUDE FILES_MATCHING PATTERN "*.h")
  install(FILES src/c_api.cc src/c_ssi.cc DESTINATION "${CMAKE_INSTALL_DATADIR}/mvcckit")

  set(package_directory "${CMAKE_INSTALL_DATADIR}/cmake/mvcckit")
  install(TARGETS mvcckit EXPORT mvcckitTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT mvcckitTargets NAMESPACE mvcckit:: DESTINATION "${package_directory}")
  write_basic_package_version_file(mvcckitConfigVersion.cmake
    COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
  install(FILES cmake/mvcckitConfig.cmake cmake/mvcckitC.cmake
    "${PROJECT_BINARY_DIR}/mvcckitConfigVersion.cmake" DESTINATION "${package_directory}")

  # The .pc file finds the headers from its own place, so that the prefix can move.
  file(RELATIVE_PATH pc_to_headers
    "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  list(TRANSFORM abseil PREPEND absl_ OUTPUT_VARIABLE pc_requires)
  list(JOIN pc_requires ", " pc_requires)
  configure_file(cmake/mvcckit.pc.in mvcckit.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/mvcckit.pc" DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")
endif()
