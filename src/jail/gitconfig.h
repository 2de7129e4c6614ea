#pragma once

#include "git/config.h"
