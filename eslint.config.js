import js from "@eslint/js";
import stylistic from "@stylistic/eslint-plugin";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: {ecmaVersion: 2022, globals: globals.browser},
    plugins: {"@stylistic": stylistic},
    rules: {
      "@stylistic/max-len": ["error", 120],
      "@stylistic/semi": "error",
      "eqeqeq": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      // Worker names and node messages must never be parsed as HTML.
      "no-restricted-properties": [
        "error", {property: "innerHTML"}, {property: "outerHTML"}, {property: "insertAdjacentHTML"},
      ],
    },
  },
];
