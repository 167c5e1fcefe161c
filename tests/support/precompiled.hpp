// What nearly every test includes.
#pragma once

#include <filesystem>
#include <fstream>
#include <kiln/kiln.hpp>
#include <random>
#include <sstream>
#include <thread>

#include "catch.hpp"
