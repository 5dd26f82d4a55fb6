# Fills a wheel from the finished build in KILN_BUILT, which spares `tools/dev package` a second one.
cmake_minimum_required(VERSION 3.25)
project(KilnWheel NONE)
install(SCRIPT ${KILN_BUILT}/cmake_install.cmake COMPONENT wheel)
