# What find_package(mvcckit) reads. It defines the target mvcckit::mvcckit.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
if(NOT TARGET absl::flat_hash_set)  # The project's own abseil comes first.
  find_dependency(absl CONFIG)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/mvcckitTargets.cmake")
