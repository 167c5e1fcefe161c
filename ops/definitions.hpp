// Every definition in ops/, for header-only use.
#pragma once
