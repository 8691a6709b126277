/** The words that run Treering, which `treering setup` writes into a plugin. */
declare const __TREERING_COMMAND__: string[];
