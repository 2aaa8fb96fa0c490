# Defines mvcckit::c_api and mvcckit::c_ssi, each from its one source file in `folder`. The project
# that links one compiles it, with that project's flags. Any other project never builds it.
function(mvcckit_add_c_api folder)
  foreach(name c_api c_ssi)
    add_library(mvcckit_${name} STATIC EXCLUDE_FROM_ALL "${folder}/${name}.cc")
    add_library(mvcckit::${name} ALIAS mvcckit_${name})
    set_target_properties(mvcckit_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endforeach()
  target_link_libraries(mvcckit_c_api PUBLIC mvcckit::mvcckit)
  target_link_libraries(mvcckit_c_ssi PUBLIC mvcckit::c_api)
endfunction()
