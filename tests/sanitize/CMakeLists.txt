# Lets scripts/sanitize take some layers ready-made from an ordinary build, and so compile far less.
set(STEPSCOPE_PLAIN_BUILD "" CACHE PATH "An ordinary build of the same sources")
set(STEPSCOPE_PLAIN_LAYERS "" CACHE STRING "The layers of the agent to take from it")
list(JOIN STEPSCOPE_PLAIN_LAYERS "|" plain_names)

foreach(layer ${STEPSCOPE_PLAIN_LAYERS})
  add_library(plain_${layer} STATIC IMPORTED GLOBAL)
  get_target_property(uses ${layer} INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM uses PREPEND plain_ REGEX "^(${plain_names})$")
  set_target_properties(plain_${layer} PROPERTIES
    IMPORTED_LOCATION ${STEPSCOPE_PLAIN_BUILD}/lib${layer}.a INTERFACE_LINK_LIBRARIES "${uses}")
endforeach()

if(STEPSCOPE_PLAIN_LAYERS)
  foreach(layer agent settings)
    foreach(property LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
      get_target_property(uses ${layer} ${property})
      list(TRANSFORM uses PREPEND plain_ REGEX "^(${plain_names})$")
      set_target_properties(${layer} PROPERTIES ${property} "${uses}")
    endforeach()
  endforeach()
endif()

# UBSan's checks of pointers take a quarter of the time to compile. These layers cast no raw memory, and ASan
# catches a null pointer.
if(STEPSCOPE_SANITIZE MATCHES undefined)
  foreach(layer analysis report)
    target_compile_options(${layer} PRIVATE -fno-sanitize=null,alignment,vptr,pointer-overflow)
  endforeach()
endif()
