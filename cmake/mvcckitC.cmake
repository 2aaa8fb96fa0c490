# Defines mvcckit::c_api from its one source file. The project that links it compiles it, with that
# project's flags. Any other project never builds it.
function(mvcckit_add_c_api source)
  add_library(mvcckit_c_api STATIC EXCLUDE_FROM_ALL "${source}")
  add_library(mvcckit::c_api ALIAS mvcckit_c_api)
  set_target_properties(mvcckit_c_api PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(mvcckit_c_api PUBLIC mvcckit::mvcckit)
endfunction()
