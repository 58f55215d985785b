package expander;

import static java.util.Map.entry;

import java.io.IOException;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.text.ParseException;
import java.util.*;
import java.util.function.*;
import java.util.regex.Pattern;
import org.apache.lucene.analysis.*;
import org.apache.lucene.analysis.charfilter.HTMLStripCharFilter;
import org.apache.lucene.analysis.cjk.CJKAnalyzer;
import org.apache.lucene.analysis.compound.DictionaryCompoundWordTokenFilter;
import org.apache.lucene.analysis.core.*;
import org.apache.lucene.analysis.de.*;
import org.apache.lucene.analysis.email.UAX29URLEmailTokenizer;
import org.apache.lucene.analysis.en.*;
import org.apache.lucene.analysis.es.*;
import org.apache.lucene.analysis.fr.*;
import org.apache.lucene.analysis.miscellaneous.*;
import org.apache.lucene.analysis.ngram.*;
import org.apache.lucene.analysis.pattern.PatternCaptureGroupTokenFilter;
import org.apache.lucene.analysis.snowball.SnowballFilter;
import org.apache.lucene.analysis.standard.StandardTokenizer;
import org.apache.lucene.analysis.synonym.*;
import org.apache.lucene.analysis.util.ElisionFilter;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.index.IndexService.IndexCreationContext;
import org.elasticsearch.index.analysis.*;
import org.elasticsearch.index.analysis.CharFilterFactory;
import org.elasticsearch.index.analysis.TokenFilterFactory;
import org.elasticsearch.index.analysis.TokenizerFactory;
import org.elasticsearch.indices.analysis.AnalysisModule.AnalysisProvider;
import org.elasticsearch.indices.analysis.PreBuiltCacheFactory.CachingStrategy;
import org.elasticsearch.plugins.*;

/** Elastic's test server lacks `analysis-common`. This plugin registers its Lucene classes under their usual names. */
public class LuceneAnalysis extends Plugin implements AnalysisPlugin {
    @Override
    public List<PreBuiltAnalyzerProviderFactory> getPreBuiltAnalyzerProviderFactories() {
        return List.of(
            createAnalyzer("cjk", CJKAnalyzer::new),
            createAnalyzer("english", EnglishAnalyzer::new),
            createAnalyzer("fingerprint", FingerprintAnalyzer::new),
            createAnalyzer("french", FrenchAnalyzer::new),
            createAnalyzer("german", GermanAnalyzer::new),
            createAnalyzer("spanish", SpanishAnalyzer::new));
    }

    @Override
    public List<PreConfiguredCharFilter> getPreConfiguredCharFilters() {
        return List.of(PreConfiguredCharFilter.singleton("html_strip", false, HTMLStripCharFilter::new));
    }

    @Override
    public Map<String, AnalysisProvider<TokenizerFactory>> getTokenizers() {
        return Map.of(
            "edge_ngram", createTokenizer(settings ->
                new EdgeNGramTokenizer(getMinGram(settings), getMaxGram(settings))),
            "keyword", createTokenizer(settings -> new KeywordTokenizer()),
            "uax_url_email", createTokenizer(settings -> new UAX29URLEmailTokenizer()),
            "whitespace", createTokenizer(settings -> new WhitespaceTokenizer()));
    }

    @Override
    public Map<String, AnalysisProvider<TokenFilterFactory>> getTokenFilters() {
        return Map.ofEntries(
            entry("asciifolding", createFilter((in, settings) ->
                new ASCIIFoldingFilter(in, settings.getAsBoolean("preserve_original", false)))),
            entry("dictionary_decompounder", createFilter((in, settings) ->
                new DictionaryCompoundWordTokenFilter(in, new CharArraySet(settings.getAsList("word_list"), false)))),
            entry("edge_ngram", createFilter((in, settings) ->
                new EdgeNGramTokenFilter(in, getMinGram(settings), getMaxGram(settings), false))),
            entry("elision", createFilter((in, settings) ->
                new ElisionFilter(in, new CharArraySet(settings.getAsList("articles"), true)))),
            entry("german_normalization", createFilter((in, settings) -> new GermanNormalizationFilter(in))),
            entry("kstem", createFilter((in, settings) -> new KStemFilter(in))),
            entry("limit", createFilter((in, settings) ->
                new LimitTokenCountFilter(in, settings.getAsInt("max_token_count", 1)))),
            entry("ngram", createFilter((in, settings) ->
                new NGramTokenFilter(in, getMinGram(settings), getMaxGram(settings), false))),
            // The security index needs this filter, `uax_url_email` and `unique`.
            entry("pattern_capture", createFilter((in, settings) -> new PatternCaptureGroupTokenFilter(
                in, true, settings.getAsList("patterns").stream().map(Pattern::compile).toArray(Pattern[]::new)))),
            entry("porter_stem", createFilter((in, settings) -> new PorterStemFilter(in))),
            entry("stemmer", createFilter((in, settings) -> createStemmer(in, settings.get("language", "english")))),
            entry("stemmer_override", createFilter((in, settings) ->
                createStemmerOverride(in, settings.getAsList("rules")))),
            entry("synonym_graph", (index, env, name, settings) -> new Synonyms(name, settings.getAsList("synonyms"))),
            entry("unique", createFilter((in, settings) -> new RemoveDuplicatesTokenFilter(in))));
    }

    private static TokenStream createStemmer(TokenStream in, String language) {
        return switch (language) {
            case "english" -> new PorterStemFilter(in);
            case "light_french" -> new FrenchLightStemFilter(in);
            case "light_german" -> new GermanLightStemFilter(in);
            case "light_spanish" -> new SpanishLightStemFilter(in);
            case "minimal_english" -> new EnglishMinimalStemFilter(in);
            case "possessive_english" -> new EnglishPossessiveFilter(in);
            default -> new SnowballFilter(in, Character.toUpperCase(language.charAt(0)) + language.substring(1));
        };
    }

    private static TokenStream createStemmerOverride(TokenStream in, List<String> rules) {
        var stems = new StemmerOverrideFilter.Builder();
        rules.stream().map(rule -> rule.split("=>")).forEach(pair -> stems.add(pair[0].strip(), pair[1].strip()));
        try {
            return new StemmerOverrideFilter(in, stems.build());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static int getMinGram(Settings settings) {
        return settings.getAsInt("min_gram", 1);
    }

    private static int getMaxGram(Settings settings) {
        return settings.getAsInt("max_gram", 2);
    }

    private static PreBuiltAnalyzerProviderFactory createAnalyzer(String name, Supplier<Analyzer> create) {
        return new PreBuiltAnalyzerProviderFactory(name, CachingStrategy.ONE, create);
    }

    private static AnalysisProvider<TokenizerFactory> createTokenizer(Function<Settings, Tokenizer> create) {
        return (index, env, name, settings) -> TokenizerFactory.newFactory(name, () -> create.apply(settings));
    }

    private static AnalysisProvider<TokenFilterFactory> createFilter(
        BiFunction<TokenStream, Settings, TokenStream> wrap
    ) {
        return (index, env, name, settings) -> new Filter(name, in -> wrap.apply(in, settings));
    }

    private static class FingerprintAnalyzer extends Analyzer {
        @Override
        protected TokenStreamComponents createComponents(String field) {
            var words = new StandardTokenizer();
            var folded = new ASCIIFoldingFilter(new org.apache.lucene.analysis.LowerCaseFilter(words));
            return new TokenStreamComponents(words, new FingerprintFilter(folded));
        }
    }

    private record Filter(String name, UnaryOperator<TokenStream> wrap) implements TokenFilterFactory {
        @Override
        public TokenStream create(TokenStream in) {
            return wrap.apply(in);
        }
    }

    /** Rules are analyzed by the preceding analysis chain, so the filter is created once that chain is known. */
    private record Synonyms(String name, List<String> rules) implements TokenFilterFactory {
        @Override
        public TokenStream create(TokenStream in) {
            throw new IllegalStateException("synonym_graph requires the preceding analysis chain");
        }

        @Override
        public TokenFilterFactory getChainAwareTokenFilterFactory(
            IndexCreationContext context,
            TokenizerFactory tokenizer,
            List<CharFilterFactory> charFilters,
            List<TokenFilterFactory> previousFilters,
            Function<String, TokenFilterFactory> allFilters
        ) {
            var parser = new SolrSynonymParser(true, true, new CustomAnalyzer(
                tokenizer, charFilters.toArray(CharFilterFactory[]::new),
                previousFilters.toArray(TokenFilterFactory[]::new)));
            try {
                parser.parse(new StringReader(String.join("\n", rules)));
                SynonymMap map = parser.build();
                return new Filter(name, in -> map.fst == null ? in : new SynonymGraphFilter(in, map, false));
            } catch (IOException | ParseException error) {
                throw new IllegalArgumentException("failed to build synonyms", error);
            }
        }
    }
}
