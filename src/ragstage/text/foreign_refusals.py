"""The words with which an answer declines, in languages other than English.

Entries are patterns for the start of a word, in lower case. `declines` is enough alone. So are `no`, `source`
and `tells` in one clause, as in "the documents do not mention it". `aside` opens a clause that may stand
beside a refusal: an apology, advice on where to ask, or the topic. `turn` opens one that may hold an answer:
"but", "probably", "says that".
"""

import re
from typing import NamedTuple


class _Language(NamedTuple):
    declines: str
    no: str
    source: str
    tells: str
    aside: str
    turn: str


_SPACED = (
    _Language(  # German
        r"(?:ich weiss|weiss ich) (?:\w+ ){0,3}nicht|keine ahnung|(?:ich bin"
        r"|bin ich) (?:\w+ ){0,2}nicht sicher"
        r"|(?:ich kann|kann ich|lässt sich) (?:\w+ ){0,12}(?:nicht|keine) (?:\w+ ){0,4}"
        r"(?:beantworten|sagen|(?:weiter)?helfen|geben|finden|machen)|mir (?:\w+ )?nicht bekannt",
        r"nicht|kein|nichts",
        r"kontext|dokument|unterlagen|quelle|text|information|angabe|auskunft|hinweis|antwort",
        r"enth[aä]lt|erwähn|genannt|nenn|angegeben|hervor|steh|finde|gefunden|habe\b|liegen|gibt|sag|verfüg",
        r"(?:es )?tut mir|leider$|entschuldig|bitte|wenden sie|(?:wie|was|wann|wo|wer|ob|um|welche\w*"
        r"|warum)\b"
        r"|(?:laut|basierend|anhand|auf grundlage)\b[^,]{0,40}(?:kontext|dokument|information)\w*$|kann ich",
        r"aber|jedoch|allerdings|vermutlich|wahrscheinlich|vielleicht",
    ),
    _Language(  # French
        r"je (?:ne |n'en )?(?:le )?(?:sais|connais) (?:pas|rien)|je l'ignore|aucune idée"
        r"|je ne (?:suis pas (?:sûr|certain|en mesure)"
        r"|(?:peux|saurais) (?:\w+ ){0,3}(?:répondre|dire|aider|déterminer))|impossible de (?:répondre|dire)",
        r"pas\b|aucun|rien\b",
        r"contexte|document|source|texte|information|extrait|renseignement|réponse|donnée",
        r"mentionn[eé]\b|mentionn[eé][ens]|contien|précis|indiqu|figure pas|figurent|trouv|dispose (?:pas|d)"
        r"|n'ai\b|y a\b|permet|fourni|di(?:t|sent)\b|parle",
        r"(?:je suis )?(?:désolé|navré)e?$|malheureusement$|veuillez|n'hésitez|je vous (?:invite|conseille"
        r"|recomm)"
        r"|(?:d'après|selon|sur la base)\b[^,]{0,40}$|puis-je|pouvez-vous",
        r"mais|cependant|toutefois|probablement|peut-être|sans doute|(?:précise|indique|mentionne|dit"
        r"|dise)(?:nt)? que?",
    ),
    _Language(  # Spanish
        r"no (?:lo )?sé|no lo se$|no se$|ni idea|no tengo idea|no estoy segur|desconozco"
        r"|no (?:te |le )?(?:puedo|es posible) (?:respond|contest|dec|determin|ayud)",
        r"no\b|ning[uú]n",
        r"contexto|documento|documentación|fuente|texto|información|datos|respuesta",
        r"mencion|contien|especific|indican?\b|aparece|encuentr|encontr|tengo|dispon|hay\b|dicen?\b|incluye"
        r"|proporcion|cuento",
        r"lo (?:siento|lamento)$|disculp|(?:lamentable|desafortunada)mente$|por favor|(?:te|le) (?:recom"
        r"|sugi)"
        r"|(?:según|con base|basándome)\b[^,]{0,40}$|consult[ae]\b|contact[ae]\b|puedo ayud",
        r"pero|sin embargo|aunque|probablemente|quizás?|tal vez|(?:indica|dice|menciona|especifica)n? que",
    ),
    _Language(  # Portuguese
        r"não sei|não tenho (?:a )?certeza|não faço ideia"
        r"|não (?:posso|consigo|é possível|foi possível) (?:\w+ )?(?:respond|diz|determin|ajud)",
        r"não|nenhum",
        r"contexto|documento|fonte|texto|informaç|dados|resposta",
        r"mencion|cont[éê]m|especific|indicam?\b|informam?\b|constam?\b|encontr|tenho|dispon|há\b|diz"
        r"|fornec|traz|abord",
        r"desculp|sinto muito$|lamento$|infelizmente$|por favor|recomendo|sugiro|entre em contac?to"
        r"|(?:com base|de acordo|segundo)\b[^,]{0,40}$|posso ajud",
        r"mas|porém|no entanto|provavelmente|talvez|(?:diz|indica|menciona|informa)(?:e?m)? que",
    ),
    _Language(  # Italian
        r"non (?:lo )?so\b|non saprei|non conosco|non (?:ne )?ho idea|non sono (?:sicur|in grado)"
        r"|non (?:posso|è possibile|riesco a) (?:rispond|dir|determin|aiut|trov)",
        r"non\b|nessun",
        r"contesto|document|font[ei]|testo|informazion|dati|risposta",
        r"menzion|contien|conteng|specifica(?:no|t[aoie])?\b|indica(?:no|t[aoi])?\b|riport|trov|ho\b|dispon"
        r"|ci sono|c'è|dic(?:e|ono)\b|fornisc|presente\b|presenti\b",
        r"(?:mi )?(?:di)?spiace(?:nte)?$|purtroppo$|scus[ai]|(?:ti|le) (?:consiglio|suggerisco)|si prega"
        r"|contatt|(?:in base|secondo|sulla base)\b[^,]{0,40}$",
        r"ma|però|tuttavia|probabilmente|forse|(?:dice|indica|specifica|riporta)(?:no)? che",
    ),
    _Language(  # Dutch
        r"(?:ik weet|weet ik) (?:\w+ ){0,3}niet|geen idee|(?:ik kan|kan ik) (?:\w+ ){0,10}(?:niet|geen) "
        r"(?:\w+ ){0,3}(?:beantwoorden|zeggen|helpen|geven|vinden)",
        r"niet|geen|niks",
        r"context|document|bron|tekst|informatie|gegevens|antwoord",
        r"vermeld|bevat|genoemd|noem|staa[tn]\b|vind|gevonden|heb\b|beschik|zeg|er is",
        r"het spijt me$|helaas$|excuses|neem (?:\w+ )?contact|raadpleeg|(?:op basis|volgens)\b[^,]{0,40}$",
        r"maar|echter|waarschijnlijk|misschien|(?:zegt|vermeldt|staat) dat(?! niet)",
    ),
    _Language(  # Russian
        r"не знаю|не уверен|понятия не имею|мне (?:\w+ )?неизвестно|затрудняюсь"
        r"|(?:не могу|невозможно|не удалось) (?:\w+ ){0,2}(?:ответ|сказать|помочь|определить|найти)",
        r"не\b|нет\b|отсутству|недостаточно",
        r"контекст|документ|источник|текст|информаци|сведени|данны|ответ|материал",
        r"упомин|упомян|содерж|указ|говорит|сказано|наш[её]?л|найд|нет\b|отсутству|недостаточно|располага",
        r"к сожалению$|извините|простите|увы$|пожалуйста|обратитесь|рекомендую|уточните"
        r"|(?:чтобы|как|какой|какова?|когда|где|кто|сколько)\b|(?:на основ|согласно|исходя)[^,]{0,40}$",
        r"но|однако|вероятно|возможно|скорее всего",
    ),
    _Language(  # Arabic, without its vowel signs and hamzas
        r"لا (?:اعرف|اعلم|ادري)|لست متاكد|لا (?:استطيع|يمكنني|يمكن) (?:ال)?(?:اجابة|تحديد|مساعد|رد|عثور)",
        r"و?(?:لا|لم|ليس|ليست|غير)\b",
        r"(?:ال|بال)?(?:سياق|مستند|وثائق|وثيقة|مصادر|نص|معلوم|بيانات|اجابة)",
        r"[يت]?ذكر|مذكور|[يت]حتوي|[يت]تضمن|[يت]وجد|[يت]توفر|متوفر|اجد|لدي|املك|[يت]رد|[يت]حدد|اعثر",
        r"(?:انا )?(?:عذرا|اسف|اعتذر|للاسف|معذرة)$|يرجى|الرجاء|انصح|(?:بناء على|وفقا)[^,]{0,40}$",
        r"و?لكن\w*|ربما|على الارجح|انه",
    ),
)
# Scripts in which \b does not find the start of a word.
_UNSPACED = (
    _Language(  # Chinese
        r"^我?也?(?:不知道|不清楚|不[确確]定)|我也?(?:不知道|不清楚|不太?[确確]定)|不太清楚|[无無]法.{0,12}(?:回答|[确確]定|得知|答案)|不能回答",
        r"[没沒]有|未|不包|不足|[无無]法|找不到",
        r"上下文|文[档檔件本中]|[资資]料|信息|[资資][讯訊]|[内內]容|知[识識][库庫]|答案",
        r"提[到及供]|找|包[含括]|[说說]明|[相有][关關]|[关關][于於]|涉及|足|[这這][个個方]",
        r"(?:很|非常)?(?:抱歉|[对對]不起|[遗遺]憾|不好意思)$|[请請]|建[议議]|(?:根[据據]|基[于於]|[关關][于於]).{0,16}$|如[果需有]",
        r"但是?|不[过過]|可能|大概|[应應][该該]是|(?:文[档檔件]|[资資]料|上下文)中?(?:提到|指出|[说說]明|[显顯]示)",
    ),
    _Language(  # Japanese
        r"(?:[分わ判]かり|知り|存じ(?:上げ)?)ません|[分わ](?:からない|かりかね)|(?:答え|回答|判断)(?:すること[はが])?(?:でき|られ|いたしかね|しかね)",
        r"ません|ない|なかった",
        r"コンテキスト|文脈|文書|資料|ドキュメント|情報|記載|記述",
        r"記載|記述|言及|含まれ|見つか|見当た|書かれ|持ち|持って|情報[はが](?:あり|ござい)",
        r"申し訳|すみません|残念ながら|恐れ入り|.{0,40}(?:ください|お勧めします|おすすめします)$|.{0,30}(?:は|によると|限り)$",
        r"しかし|ただし|おそらく|たぶん|多分|と(?:記載|書かれ|あり)",
    ),
    _Language(  # Korean
        r"모르겠|모릅니다|몰라요|(?:알|답변할|답할|대답할|답변드릴|답변을 드릴"
        r"|답변해 드릴) 수(?:가|는)? 없|답변.{0,6}어렵",
        r"없|않|못",
        r"문맥|문서|자료|정보|컨텍스트|내용",
        r"언급|나와|포함|찾|명시|가지고|(?:정보|내용)[가이는은] 없",
        r"죄송|미안|안타깝|.{0,40}(?:주세요|바랍니다|보세요)$|.{0,30}(?:따르면|바탕으로)$",
        r"하지만|그러나|아마도?|(?<=지만) |다고 ",
    ),
    _Language(  # Hindi
        r"(?:पता|मालूम) नहीं|नहीं (?:पता|मालूम|जानत)|(?:उत्तर|जवाब) नहीं दे|मदद नहीं कर सकत|नहीं बता सकत"
        r"|बता नहीं सकत",
        r"नहीं",
        r"संदर्भ|दस्तावे|जानकारी|स्रोत|सूचना",
        r"उल्लेख|उपलब्ध|मिल|दी गई|दिया|मेरे पास|बताया|जानकारी नहीं|मौजूद",
        r"(?:मुझे )?(?:क्षमा|माफ|खेद|दुर्भाग्य)|कृपया|.{0,30}(?:आधार पर|अनुसार)$",
        r"लेकिन|परंतु|मगर|शायद|संभवतः|गया है कि",
    ),
)


def _pattern(field: str, after: str = "") -> re.Pattern[str]:
    spaced, unspaced = ("|".join(getattr(words, field) for words in kind) for kind in (_SPACED, _UNSPACED))
    return re.compile(rf"\b(?:{spaced}){after}|{unspaced}")


_DECLINES, _NO, _SOURCE, _TELLS, _ASIDE = map(_pattern, _Language._fields[:5])
_TURN = _pattern("turn", r"\b")
# "According to the document there is no fee" answers, although it has a source and a negation.
_ATTRIBUTION = re.compile(
    r"\b(?:laut|gemäss|selon|d'après|según|segundo|de acordo com|secondo|volgens|согласно)"
    r"(?: [^\s,]{1,3})? [^\s,]{1,20}"
)
_STOP = re.compile(r"[,;:!?。，、；：！？،؛؟।—]|\.(?!\w)|\n")
_FOLDED = str.maketrans("’أإآ", "'ااا", "*_¿¡" + "".join(map(chr, range(0x64B, 0x653))))


def declines_in_another_language(answer: str) -> bool:
    """Whether a clause of the answer declines, and no other says more than an aside."""
    declined = False
    for part in _STOP.split(answer.casefold().translate(_FOLDED)):
        for clause in filter(None, (" ".join(words.split()) for words in _TURN.split(part))):
            if re.search(r"[%％$€£¥]", clause):  # an amount is an answer, wherever it stands
                return False
            said = _ATTRIBUTION.sub("", clause)
            if _DECLINES.search(clause) or all(words.search(said) for words in (_NO, _SOURCE, _TELLS)):
                declined = True
            elif re.search(r"\d", clause) or not (_ASIDE.match(clause) or clause == "sorry"):
                return False
    return declined
