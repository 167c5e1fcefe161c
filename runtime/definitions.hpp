// Every definition in runtime/, for header-only use.
#pragma once
