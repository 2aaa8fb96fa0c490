# What find_package(mvcckit) reads. It defines mvcckit::mvcckit, mvcckit::c_api and mvcckit::c_ssi.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
if(NOT TARGET absl::flat_hash_set)  # The project's own abseil comes first.
  find_dependency(absl CONFIG)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/mvcckitTargets.cmake")
if(NOT TARGET mvcckit_c_api)
  include("${CMAKE_CURRENT_LIST_DIR}/mvcckitC.cmake")
  mvcckit_add_c_api("${CMAKE_CURRENT_LIST_DIR}/../../mvcckit")
endif()
